"""The operator's settings, from the environment that the chart gives it."""

from pydantic import BaseModel
from pydantic_settings import BaseSettings, SettingsConfigDict

from poolwarden.contract.bundle import LogLevel
from poolwarden.plan.install import IdentityEndpoint, Install


class VcpuKind(BaseModel):
    group: str = ""
    kind: str
    plural: str


class Settings(BaseSettings):
    model_config = SettingsConfigDict(env_prefix="POOLWARDEN_")

    namespace: str
    pod: str
    release: str
    pooler_image: str
    pooler_pull_policy: str
    pooler_pull_secrets: tuple[str, ...] = ()
    watch_namespaces: tuple[str, ...] = ()
    vcpu_kinds: tuple[VcpuKind, ...] = ()
    cluster_domain: str
    identity: bool
    log_format: str
    log_level: LogLevel

    def install(self, identity: IdentityEndpoint | None) -> Install:
        return Install(
            namespace=self.namespace,
            release=self.release,
            cluster_domain=self.cluster_domain,
            image=self.pooler_image,
            pull_policy=self.pooler_pull_policy,
            pull_secrets=self.pooler_pull_secrets,
            log_format=self.log_format,
            log_level=self.log_level,
            identity=identity,
        )
