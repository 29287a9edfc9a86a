"""The status of a ConnectionPooler."""

from enum import StrEnum
from typing import Annotated, Literal

from pydantic import ConfigDict, Field

from poolwarden.api.base import Model, keyed_by

Time = Annotated[str, Field(json_schema_extra={"format": "date-time"})]


class ConditionType(StrEnum):
    READY = "Ready"
    RECONCILING = "Reconciling"
    STALLED = "Stalled"
    DATABASE_REACHABLE = "DatabaseReachable"
    USERS_VALID = "UsersValid"
    CONFIG_APPLIED = "ConfigApplied"
    BUDGET_SUFFICIENT = "BudgetSufficient"
    SATURATED = "Saturated"
    SIZED = "Sized"
    PAUSED = "Paused"
    PODS_STABLE = "PodsStable"
    CLIENTS_FIT = "ClientsFit"


class StatusModel(Model):
    model_config = ConfigDict(extra="ignore", validate_by_name=True)


class Condition(StatusModel):
    type: str
    """What the condition is about."""
    status: Literal["True", "False", "Unknown"]
    """Whether it holds."""
    reason: str
    """The cause, as one word."""
    message: str
    """The cause, and the field or command that mends it."""
    observed_generation: int
    """The generation that it describes."""
    last_transition_time: Time
    """When status last changed."""


class Partner(StatusModel):
    name: str
    """A pooler of this namespace."""
    granted: int
    """What its pods may open now."""


class ServerBudget(StatusModel):
    server: str
    """The server's host and port."""
    max_connections: int
    """The server's max_connections."""
    reserved: int
    """The slots that the server reserves."""
    connections: int
    """The budget: the most that all pods together open."""
    in_use: int
    """Connections open now, health checks included. This and the figures below lag by up to 10 seconds."""
    granted: int = 0
    """The part of the budget that the pods may open now."""
    partners: list[Partner] = Field([])
    """The other poolers of this namespace that share the server's budget."""
    granted_elsewhere: int = 0
    """What the poolers of other namespaces may open now."""
    outsiders: int = 0
    """Connections that are no pooler's of this operator."""


class BudgetStatus(ServerBudget):
    others: list[ServerBudget] = Field([])
    """The same for each other server that spec.databases names."""


class Status(StatusModel):
    observed_generation: int = -1
    """The generation that this status describes."""
    reason: str | None = None
    """The reason of Ready or, while the pooler is ready, of the first condition that needs attention."""
    message: str | None = None
    """The message of that condition."""
    waiting_clients: int | None = None
    """The most clients that have lately waited a second or more for a server connection."""
    server: str | None = None
    """The host and port of spec.database that the pods are to use."""
    selector: str | None = None
    """Selects the pods, for an autoscaler."""
    vcpus: float | None = None
    """The database's vCPUs, as last known."""
    replicas: int | None = None
    """The pods that should run."""
    ready_replicas: int | None = None
    """The pods that serve."""
    revision: str | None = None
    """The configuration that pods should run."""
    budget: BudgetStatus | None = None
    """The budget on spec.database, once a pod has read the server's limit."""
    conditions: Annotated[list[Condition], keyed_by("type")] = Field([])
    """Ready, Reconciling, Stalled, DatabaseReachable, UsersValid, ConfigApplied, BudgetSufficient, Saturated,
    Sized, Paused, PodsStable and, with spec.clients, ClientsFit."""

    def condition(self, kind: ConditionType) -> Condition | None:
        return next((c for c in self.conditions if c.type == kind), None)
