"""A pooler's generated secrets, kept in a Secret that no pod mounts."""

import base64
import secrets
from collections.abc import Mapping
from datetime import datetime
from typing import NamedTuple

from poolwarden.api.base import Json
from poolwarden.api.pooler import Pooler
from poolwarden.contract.bundle import KeyPair
from poolwarden.pki.certificates import renew_authority, renew_server

SERVER_CA = "server-ca.pem"
CLIENT_CA = "client-ca.pem"


def secret_data(secret: Json | None) -> dict[str, bytes]:
    return {key: base64.b64decode(value) for key, value in ((secret or {}).get("data") or {}).items()}


def as_secret_data(data: Mapping[str, bytes]) -> dict[str, str]:
    return {key: base64.b64encode(value).decode() for key, value in data.items()}


class Keys(NamedTuple):
    server_ca: str
    client_ca: str
    server: KeyPair
    probe_password: str

    def stored(self) -> dict[str, bytes]:
        return {
            SERVER_CA: self.server_ca.encode(),
            CLIENT_CA: self.client_ca.encode(),
            "tls.crt": self.server.certificate.encode(),
            "tls.key": self.server.key.encode(),
            "probe-password": self.probe_password.encode(),
        }

    def __repr__(self) -> str:
        return "Keys()"


def service_names(service: str, namespace: str, *, cluster_domain: str) -> list[str]:
    inside = f"{service}.{namespace}"
    return [service, inside, f"{inside}.svc", f"{inside}.svc.{cluster_domain}"]


def stored_pair(text: Mapping[str, str]) -> KeyPair | None:
    return KeyPair(text["tls.crt"], text["tls.key"]) if text.get("tls.crt") and text.get("tls.key") else None


def renew_keys(stored: Mapping[str, bytes], pooler: Pooler, *, cluster_domain: str, now: datetime) -> Keys:
    """The stored keys, with whatever is missing or due made anew."""
    key = pooler.key
    text = {name: value.decode() for name, value in stored.items()}
    server_ca = renew_authority(text.get(SERVER_CA, ""), title=f"poolwarden server CA {key}", now=now)
    names = [
        *service_names(key.name, key.namespace, cluster_domain=cluster_domain),
        *service_names(key.proxy_service, key.namespace, cluster_domain=cluster_domain),
        *pooler.spec.tls.extra_names,
    ]
    # Cloud SQL's connectors accept the common name project:instance.
    common_name = f"{key.namespace}:{key.name}"
    return Keys(
        server_ca,
        renew_authority(text.get(CLIENT_CA, ""), title=f"poolwarden client CA {key}", now=now),
        renew_server(stored_pair(text), server_ca, common_name=common_name, names=names, now=now),
        text.get("probe-password") or secrets.token_urlsafe(24),
    )
