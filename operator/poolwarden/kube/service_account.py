"""The access that Kubernetes gives a pod."""

import os
from pathlib import Path

from yarl import URL

from poolwarden.kube.access import Access, TokenFileLogin, Unusable, read
from poolwarden.kube.tls import Trust

FOLDER = Path("/var/run/secrets/kubernetes.io/serviceaccount")
_HOST, _PORT = "KUBERNETES_SERVICE_HOST", "KUBERNETES_SERVICE_PORT"


def is_mounted() -> bool:
    return bool(os.environ.get(_HOST) and os.environ.get(_PORT)) and (FOLDER / "token").is_file()


def server() -> str:
    return str(URL.build(scheme="https", host=os.environ[_HOST], port=int(os.environ[_PORT])))


def login() -> TokenFileLogin:
    authority = read(FOLDER / "ca.crt", "the cluster's certificate authority")
    return TokenFileLogin(Trust(authority).context(), FOLDER / "token")


def namespace() -> str:
    return os.environ.get("POD_NAMESPACE") or read(FOLDER / "namespace", "the namespace").decode().strip()


def access() -> Access:
    """It ignores HTTPS_PROXY, as kopf's watches do."""
    if not is_mounted():
        raise Unusable(
            f"this is not a pod with a ServiceAccount: it needs {_HOST}, {_PORT} and {FOLDER}/token"
        )
    return Access(server(), login())
