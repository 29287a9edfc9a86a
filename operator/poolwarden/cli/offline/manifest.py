"""What the operator would observe and plan, if a file's objects were all that the cluster held."""

import base64
from collections import defaultdict
from collections.abc import Iterator, Sequence
from datetime import UTC, datetime
from typing import NamedTuple

from pydantic import Field

from poolwarden.api.base import Count, Json
from poolwarden.api.kinds import AUTOSCALER, DEPLOYMENT, POOLER, SECRET, Kind
from poolwarden.api.pooler import Pooler
from poolwarden.cli.errors import Failure
from poolwarden.cli.offline.foreign import Foreign, Metadata, read
from poolwarden.contract.message import Problem
from poolwarden.plan import clients, sizing
from poolwarden.plan.budget import Quota
from poolwarden.plan.install import Install
from poolwarden.plan.keys import renew_keys
from poolwarden.plan.logins import named_secrets
from poolwarden.plan.observed import Observed, SecretData, Size
from poolwarden.plan.wanted import Wanted, plan


class _Object(Foreign):
    metadata: Metadata


class _Secret(_Object):
    data: dict[str, str] = Field({})
    string_data: dict[str, str] = Field({})


class _Replicas(Foreign):
    replicas: Count = 1


class _Deployment(_Object):
    spec: _Replicas


class _Target(Foreign):
    kind: str
    name: str


class _Ceiling(Foreign):
    scale_target_ref: _Target
    max_replicas: Count


class _Autoscaler(_Object):
    spec: _Ceiling


class Planned(NamedTuple):
    seen: Observed
    wanted: Wanted
    # The Secrets that the file does not hold.
    placeholders: list[str]
    # The other poolers of the input that name its server, and its part of the budget when all are busy.
    partners: Sequence[str] = ()
    part: Quota | None = None


def poolers_in(objects: Sequence[Json], namespace: str | None) -> list[Pooler]:
    poolers = []
    for given in objects:
        if given.get("kind") == POOLER.name:
            pooler = read(Pooler, given)
            if pooler.api_version != POOLER.api_version:
                raise Failure(f"{POOLER.name} {pooler.key.name}: apiVersion must be {POOLER.api_version}")
            if namespace and not given["metadata"].get("namespace"):
                metadata = pooler.metadata.model_copy(update={"namespace": namespace})
                pooler = pooler.model_copy(update={"metadata": metadata})
            poolers.append(pooler)
    if not poolers:
        raise Failure(f"the input holds no {POOLER.name}. `poolwarden import` converts other formats")
    return poolers


def _beside(pooler: Pooler, objects: Sequence[Json], kind: Kind) -> Iterator[Json]:
    for given in objects:
        if given.get("kind") == kind.name and read(_Object, given).metadata.namespace in (
            None,
            pooler.key.namespace,
        ):
            yield given


def _data(secret: _Secret) -> SecretData:
    try:
        data = {
            key: base64.b64decode("".join(text.split()), validate=True) for key, text in secret.data.items()
        }
    except ValueError:
        raise Failure(
            f"Secret {secret.metadata.name}: data is not base64. Plain text goes in stringData"
        ) from None
    return data | {key: text.encode() for key, text in secret.string_data.items()}


def _stand_ins(pooler: Pooler, now: datetime) -> dict[str, dict[str, bytes]]:
    """For each Secret that the spec names, something that will do."""
    spec = pooler.spec
    made = renew_keys({}, pooler, cluster_domain=Install().cluster_domain, now=now).stored()
    secrets: dict[str, dict[str, bytes]] = defaultdict(dict)
    for number, holder in enumerate(filter(None, [*spec.users, *spec.identity.roles, spec.auth_query]), 1):
        secret = holder.secret
        secrets[secret.name].setdefault(secret.username_key, f"role{number}-of-{secret.name}"[:63].encode())
        secrets[secret.name].setdefault(secret.password_key, b"placeholder")
    if authority := spec.database.tls.ca_secret:
        secrets[authority.name][authority.key] = made["tls.crt"]
    for token in filter(None, (user.server_password_secret for user in spec.users)):
        secrets[token.name].setdefault(token.key, b"placeholder")
    for own in filter(None, (spec.tls.certificate_secret, spec.database.tls.certificate_secret)):
        secrets[own.name] |= {key: made[key] for key in ("tls.crt", "tls.key")}
    return secrets


def _containers(pooler: Pooler, objects: Sequence[Json]) -> dict[str, int | None]:
    named = {workload.deployment for workload in pooler.spec.clients if workload.deployment}
    containers: dict[str, int | None] = dict.fromkeys(named)
    if named:
        autoscalers = [read(_Autoscaler, given).as_json() for given in _beside(pooler, objects, AUTOSCALER)]
        for deployment in (read(_Deployment, given) for given in _beside(pooler, objects, DEPLOYMENT)):
            containers[deployment.metadata.name] = clients.most_containers(deployment.as_json(), autoscalers)
    return containers


def _size(pooler: Pooler, vcpus: float | None) -> Size:
    if vcpus or pooler.spec.database.vcpus_from:
        return Size(vcpus or pooler.status.vcpus)
    stated = sizing.stated_vcpus(pooler.spec.database)
    if isinstance(stated, Problem):
        raise Failure(stated.message)
    return Size(stated)


def plan_offline(
    pooler: Pooler, objects: Sequence[Json], *, vcpus: float | None, keys: SecretData | None = None
) -> Planned:
    now, selector = datetime.now(UTC), pooler.spec.user_selector
    found = [read(_Secret, given) for given in _beside(pooler, objects, SECRET)]
    named = named_secrets(pooler.spec)
    secrets = {secret.metadata.name: _data(secret) for secret in found if secret.metadata.name in named}
    seen = Observed(
        pooler=pooler,
        install=Install(),
        now=now,
        size=_size(pooler, vcpus),
        secrets={**_stand_ins(pooler, now), **secrets},
        selected={
            s.metadata.name: _data(s) for s in found if selector and selector.matches(s.metadata.labels)
        },
        containers=_containers(pooler, objects),
        stored_keys=keys or {},
    )
    wanted = plan(seen)
    if isinstance(wanted, Problem):
        raise Failure(wanted.message)
    return Planned(seen, wanted, sorted(named - secrets.keys()))
