"""What the operator's installation adds to every pooler."""

from dataclasses import dataclass

from poolwarden.contract.bundle import LogLevel


@dataclass(frozen=True)
class IdentityEndpoint:
    url: str
    ca: str


@dataclass(frozen=True, kw_only=True)
class Install:
    namespace: str = "poolwarden-system"
    release: str = "poolwarden"
    cluster_domain: str = "cluster.local"
    image: str = "localhost/poolwarden/pooler:0.2.0"
    pull_policy: str = "IfNotPresent"
    pull_secrets: tuple[str, ...] = ()
    log_format: str = "text"
    log_level: LogLevel = "info"
    identity: IdentityEndpoint | None = None
