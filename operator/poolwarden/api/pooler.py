"""The whole resource, and the names of the objects that belong to it."""

import re
from typing import NamedTuple

from pydantic import ConfigDict, Field

from poolwarden.api.base import Model, Rule
from poolwarden.api.spec import Spec
from poolwarden.api.status import Status
from poolwarden.contract.names import POOLER_LABEL

# NAME-proxy must be a Service name, of at most 63 characters.
_NAME = r"^[a-z]([-a-z0-9]{0,55}[a-z0-9])?$"


class PoolerKey(NamedTuple):
    namespace: str
    name: str

    def __str__(self) -> str:
        return f"{self.namespace}/{self.name}"

    @property
    def workload(self) -> str:
        """The Deployment, its configuration Secret, its disruption budget and its NetworkPolicy."""
        return f"{self.name}-pooler"

    @property
    def keys_secret(self) -> str:
        return f"{self.name}-pooler-keys"

    @property
    def proxy_service(self) -> str:
        return f"{self.name}-proxy"

    @property
    def ca_config_map(self) -> str:
        return f"{self.name}-ca"

    @property
    def labels(self) -> dict[str, str]:
        return {POOLER_LABEL: self.name}

    @property
    def child_labels(self) -> dict[str, str]:
        return self.labels | {"app.kubernetes.io/managed-by": "poolwarden"}

    @property
    def selector(self) -> str:
        return f"{POOLER_LABEL}={self.name}"


class Metadata(Model):
    model_config = ConfigDict(extra="ignore")

    name: str
    namespace: str = "default"
    uid: str = ""
    generation: int = 0
    annotations: dict[str, str] = Field({})


class Pooler(Model):
    """Pooler pods in front of a PostgreSQL server, sized from its vCPUs and held to a connection budget."""

    api_version: str = ""
    kind: str = ""
    metadata: Metadata
    spec: Spec
    """What is wanted."""
    status: Status = Status()
    """What is so."""

    rules = (
        Rule(
            "metadata.name must suit a Service: at most 57 lower-case letters, digits and dashes, a letter first",
            f"self.metadata.name.matches('{_NAME}')",
            lambda p: bool(re.fullmatch(_NAME, p.metadata.name)),
        ),
    )

    @property
    def server(self) -> str:
        """The primary. Of several hosts, only the operator knows which it is."""
        named = [str(server) for server in self.spec.database.servers]
        return self.status.server if self.status.server and self.status.server in named else named[0]

    @property
    def key(self) -> PoolerKey:
        return PoolerKey(self.metadata.namespace, self.metadata.name)
