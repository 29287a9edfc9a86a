"""Whether applications, pooler and database fit together, and the engine settings with which they do."""

from fractions import Fraction
from typing import NamedTuple

from poolwarden.api.spec import Pooling, Workload
from poolwarden.cli.errors import Failure
from poolwarden.cli.offline.manifest import Planned
from poolwarden.contract.quotas import PRIMARY
from poolwarden.plan import clients
from poolwarden.plan.conditions import capacity

# Connections then find new pods within this time.
_RECYCLE = 1800
# The pooler's timeout comes first: its error names the cause, and a pause that it sits out fails nobody.
_AFTER_THE_POOLER = 5


class Engine(NamedTuple):
    """Arguments of SQLAlchemy's create_engine."""

    pool_size: int
    max_overflow: int
    pool_timeout: int | None
    pool_recycle: int
    pool_pre_ping: bool = True


class Application(NamedTuple):
    workload: Workload
    containers: int

    @property
    def connections(self) -> int:
        return clients.connections(self.workload, self.containers)


class _Ceiling(NamedTuple):
    """The most connections that some applications may open together."""

    applications: list[Application]
    room: int
    # Empty for a limit that ClientsFit reports.
    cure: str = ""

    @property
    def needed(self) -> int:
        return sum(application.connections for application in self.applications)


class Fit(NamedTuple):
    # No engine where even one connection for each process is too many.
    applications: list[tuple[Application, Engine | None]]
    client_room: int
    problems: list[str]


def _applications(planned: Planned) -> list[Application]:
    applications = []
    for workload in planned.seen.pooler.spec.clients:
        count = planned.seen.containers[workload.deployment] if workload.deployment else workload.containers
        if count is None:
            raise Failure(
                f"spec.clients names Deployment {workload.deployment}. Add it, and its autoscaler, to the input"
            )
        applications.append(Application(workload, count))
    return applications


def _ceilings(planned: Planned, applications: list[Application], client_room: int) -> list[_Ceiling]:
    pooling, wanted = planned.seen.pooler.spec.pooling, planned.wanted
    pods = clients.surviving_pods(wanted.replicas)
    ceilings, in_session_mode = [_Ceiling(applications, client_room)], []
    for role in dict.fromkeys(application.workload.user for application in applications):
        own = [application for application in applications if application.workload.user == role]
        user = wanted.config.logins.users.get(role or "")
        if user and user.max_client_connections:
            ceilings.append(_Ceiling(own, user.max_client_connections))
        if ((user and user.pool_mode) or pooling.pool_mode) == "session":
            in_session_mode += own
            own_size = user.max_pool_size if user else None
            cure = f"Raise maxPoolSize of {role}" if own_size else "Raise spec.pooling.maxPoolSize"
            ceilings.append(_Ceiling(own, pods * (own_size or pooling.max_pool_size), cure))
            if most := (user and user.max_server_connections) or (
                role and pooling.max_server_connections_per_user
            ):
                ceilings.append(_Ceiling(own, int(most), f"Raise maxServerConnections of {role}"))
    if PRIMARY in wanted.quotas.servers:
        quota = planned.part or wanted.quotas.by_name[PRIMARY]
        # Each pod keeps its least share, less the pooled connection in it, and one spare.
        room = max(0, quota.total - quota.reserve - quota.least * wanted.replicas)
        ceilings.append(
            _Ceiling(in_session_mode, room, "Raise max_connections" if planned.part else "Raise spec.budget")
        )
    return ceilings


def engine(workload: Workload, pooling: Pooling, part: Fraction) -> Engine | None:
    """For an application that may open `part` of what it can now."""
    each = int(max(1, workload.pool_size + workload.max_overflow) * part)
    if not each:
        return None
    # SQLAlchemy reads a pool_size of 0 as unlimited.
    size = max(1, min(workload.pool_size, each))
    wait, idle = pooling.query_wait_timeout, pooling.client_connection_idle_timeout
    return Engine(
        pool_size=size,
        max_overflow=each - size,
        pool_timeout=wait + _AFTER_THE_POOLER if wait else None,
        pool_recycle=min(_RECYCLE, idle * 3 // 4) if idle else _RECYCLE,
    )


def fit(planned: Planned) -> Fit:
    seen, wanted = planned.seen, planned.wanted
    pooling, applications = seen.pooler.spec.pooling, _applications(planned)
    client_room = clients.surviving_pods(wanted.replicas) * pooling.max_client_connections
    exceeded = [c for c in _ceilings(planned, applications, client_room) if c.needed > c.room]
    verdicts = (capacity.clients_fit(seen, wanted), capacity.budget_sufficient(seen, wanted))
    problems = [verdict.message for verdict in verdicts if verdict.holds is False]
    problems += [
        f"In session mode each of {c.needed} clients keeps a server connection, and there are {c.room}. "
        f"{c.cure}, or use transaction mode."
        for c in exceeded
        if c.cure
    ]
    if (part := planned.part) and part.total - part.reserve < part.least * wanted.replicas:
        problems.append(
            f"Its part of the shared budget is {part.total - part.reserve}, and each of its pods needs {part.least}. "
            "Raise max_connections, or run fewer pods."
        )
    advised = []
    for application in applications:
        parts = [Fraction(c.room, c.needed) for c in exceeded if application in c.applications]
        advised.append((application, engine(application.workload, pooling, min(parts, default=Fraction(1)))))
    return Fit(advised, client_room, problems)
