"""A connection to the cluster that kubectl would use."""

import os
from collections.abc import AsyncIterator, Mapping
from contextlib import asynccontextmanager
from pathlib import Path
from typing import TypeVar

from poolwarden.kube import service_account
from poolwarden.kube.access import Access, Unusable
from poolwarden.kube.client import Cluster, connect
from poolwarden.kube.kubeconfig_access import access_to
from poolwarden.kube.kubeconfig_files import Context, Kubeconfig, User

T = TypeVar("T")

_SEE = "See `kubectl config get-contexts`"


def _find(path: str | None, context_name: str | None) -> tuple[Access, str]:
    where = path or os.environ.get("KUBECONFIG") or "~/.kube/config"
    named = [path] if path else filter(None, where.split(os.pathsep))
    files = [file for each in named if (file := Path(each).expanduser()).exists()]
    in_pod = service_account.is_mounted()
    if not files and (path or not in_pod):
        raise Unusable(f"there is no kubeconfig at {where}. Set KUBECONFIG or pass --kubeconfig")

    def entry(kind: str, entries: Mapping[str, T], name: str) -> T:
        if name not in entries:
            raise Unusable(f"{where} has no {kind} {name}. {_SEE}")
        return entries[name]

    config = Kubeconfig(files)
    name = context_name or config.current_context
    context = entry("context", config.contexts, name) if name else Context()
    namespace = context.namespace or (service_account.namespace() if in_pod else "default")
    if not context.cluster:
        if in_pod:
            return service_account.access(), namespace
        lack = f"context {name} names no cluster" if name else f"{where} has no current context"
        raise Unusable(f"{lack}. {_SEE}")
    server = entry("cluster", config.clusters, context.cluster)
    user = entry("user", config.users, context.user) if context.user else User.model_validate({})
    try:
        return access_to(server, user), namespace
    except Unusable as error:
        raise Unusable(f"context {name}: {error}") from None


@asynccontextmanager
async def from_kubeconfig(path: str | None, context: str | None) -> AsyncIterator[tuple[Cluster, str]]:
    """Yields the cluster, and the namespace to use where none is given."""
    access, namespace = _find(path, context)
    async with connect(access) as cluster:
        yield cluster, namespace
