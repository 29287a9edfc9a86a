"""Whether the budget and the client limits are large enough, and who waits."""

from collections.abc import Iterator

from poolwarden.api.status import ServerBudget
from poolwarden.contract.bundle import Alias
from poolwarden.contract.message import Problem
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.reasons import Reason
from poolwarden.contract.report import Wait
from poolwarden.plan import budget, clients
from poolwarden.plan.conditions.verdict import Verdict, counted, failed, listed, timestamp
from poolwarden.plan.observed import Observed
from poolwarden.plan.wanted import Wanted

# Cloud SQL's advice for max_connections.
CONNECTIONS_PER_VCPU = 15


def _warm_connections(wanted: Wanted, quota: str) -> int:
    """What one pod keeps open to a server."""
    bundle = wanted.config.bundle
    aliases, warm = {alias.name: alias for alias in bundle.aliases}, 0
    for database in (database for login in bundle.logins for database in login.databases):
        alias = aliases.get(database) or Alias(database, database)
        if quota in ([str(server) for server in alias.servers] or [PRIMARY]):
            warm += bundle.pooling.min_pool_size if alias.min_pool_size is None else alias.min_pool_size
    return warm


def _cure(server: ServerBudget, needed: int) -> str:
    setting = f"Set spec.budget.connections to {needed}"
    if needed > server.max_connections - server.reserved:
        return f"{setting}, and the server's max_connections to at least {needed + server.reserved}."
    return f"{setting}."


def _server_problems(wanted: Wanted, name: str, server: ServerBudget) -> Iterator[Problem]:
    least, pods = wanted.quotas.by_name[name].least, wanted.replicas
    has = f"The budget of {server.connections} on {server.server}"
    if server.connections < (needed := budget.needed(pods, least=least)):
        cause = (
            f"{has} is too small: {counted(pods, 'pod')}, and one more during a rollout, need {least} each."
        )
        yield Problem(Reason.TOO_SMALL_FOR_PODS, f"{cause} {_cure(server, needed)}")
    warm = _warm_connections(wanted, name)
    if warm and server.connections < (needed := budget.needed(pods, least=least, warm=warm)):
        cause = f"{has} cannot keep {warm} connections warm on each of {counted(pods, 'pod')}."
        yield Problem(
            Reason.TOO_SMALL_FOR_WARM_POOLS, f"{cause} {_cure(server, needed)} Or lower pooling.minPoolSize."
        )
    place = wanted.grants.places[name]
    together = sum(stake.least for stake in (place.stake, *place.partners))
    if place.other_poolers and together > place.part.limit:
        yield Problem(
            Reason.SERVER_OVERCOMMITTED,
            f"The pods of this pooler and {counted(len(place.other_poolers), 'other')} need {together} connections to "
            f"{server.server}, and have {place.part.limit} to share. Run fewer pods, or raise its max_connections.",
        )


def _stated_limits(seen: Observed, wanted: Wanted) -> Iterator[tuple[str, int | None]]:
    spec = seen.pooler.spec
    for role, user in wanted.config.logins.users.items():
        yield f"maxServerConnections of {role}", user.max_server_connections
        yield f"maxClientConnections of {role}", user.max_client_connections
    for alias in spec.databases:
        yield f"maxServerConnections of database {alias.name}", alias.max_server_connections
    yield "pooling.maxServerConnectionsPerUser", spec.pooling.max_server_connections_per_user
    yield "pooling.maxServerConnectionsPerDatabase", spec.pooling.max_server_connections_per_database


def _user_problems(seen: Observed, wanted: Wanted) -> Iterator[Problem]:
    for field, most in _stated_limits(seen, wanted):
        if most and most < wanted.replicas:
            cause = f"{field} is {most}, so some of the {wanted.replicas} pods cannot serve those clients."
            yield Problem(Reason.USER_LIMIT_TOO_SMALL, f"{cause} Set it to {wanted.replicas + 1}.")
    for quota, limit in sorted({pair for report in seen.reports for pair in report.limits.items()}):
        if limit < wanted.replicas:
            cause = (
                f"The CONNECTION LIMIT of {quota.partition('/')[2]} is {limit}, for {wanted.replicas} pods."
            )
            yield Problem(Reason.USER_LIMIT_TOO_SMALL, f"{cause} Raise it to {2 * wanted.replicas}.")


def budget_sufficient(seen: Observed, wanted: Wanted) -> Verdict:
    servers = wanted.quotas.servers
    problems = [
        problem for name, server in servers.items() for problem in _server_problems(wanted, name, server)
    ]
    if problems := [*problems, *_user_problems(seen, wanted)]:
        return failed(problems)
    if not (server := servers.get(PRIMARY)):
        fixed, least = seen.pooler.spec.budget.connections, wanted.quotas.by_name[PRIMARY].least
        if fixed and fixed < least:
            needed = budget.needed(wanted.replicas, least=least)
            message = f"A pod needs {least} connections. Set spec.budget.connections to {needed}."
            return Verdict(False, Reason.TOO_SMALL_FOR_PODS, message)
        return Verdict(None, Reason.CHECKING, "No pod has read the server's max_connections yet.")
    message = (
        f"The pods open at most {server.connections} of the server's {server.max_connections} connections."
    )
    if partners := wanted.grants.places[PRIMARY].other_poolers:
        message += f" They share those with {counted(len(partners), 'other pooler')}, by demand."
    if server.max_connections < (advised := round(CONNECTIONS_PER_VCPU * (seen.size.vcpus or 0))):
        message += f" Cloud SQL advises a max_connections of {CONNECTIONS_PER_VCPU} for each vCPU: {advised}."
    return Verdict(True, Reason.SUFFICIENT, message)


def saturated(seen: Observed) -> Verdict:
    pools: dict[tuple[str, str], list[Wait]] = {}
    for report in seen.reports:
        for wait in report.waits:
            pools.setdefault((wait.user, wait.database), []).append(wait)
    if not pools:
        return Verdict(False, Reason.NOT_SATURATED, "No client has waited long for a server connection.")
    lines = [
        f"{user} on {database}: up to {counted(sum(w.clients for w in waits), 'client')} waiting up to "
        f"{max(w.longest for w in waits)} s, since {timestamp(min(w.since for w in waits))}."
        for (user, database), waits in sorted(
            pools.items(), key=lambda pool: -max(w.longest for w in pool[1])
        )
    ]
    pins = [
        f"{pin.user} on {pin.database} (backend {pin.pid}{f', {pin.application}' if pin.application else ''}) "
        f"is pinned by {pin.command}: {pin.reason}."
        for report in seen.reports
        for pin in report.pins
    ]
    full = all(wait.at_pool_size for waits in pools.values() for wait in waits)
    cure = f"`poolwarden why {seen.pooler.key.name}` gives the cause."
    if pins:
        return Verdict(True, Reason.CLIENTS_PINNED, f"{listed(lines)} {listed(pins)} {cure}")
    return Verdict(True, Reason.POOL_FULL if full else Reason.CLIENTS_WAITING, f"{listed(lines)} {cure}")


def clients_fit(seen: Observed, wanted: Wanted) -> Verdict:
    spec = seen.pooler.spec
    opened = []
    for workload in spec.clients:
        containers = seen.containers[workload.deployment] if workload.deployment else workload.containers
        if containers is None:
            message = f"Deployment {workload.deployment} does not exist. Correct spec.clients[].deployment."
            return Verdict(None, Reason.DEPLOYMENT_MISSING, message)
        opened.append((workload, clients.connections(workload, containers)))
    users = wanted.config.logins.users
    limits = {
        role: user.max_client_connections for role, user in users.items() if user.max_client_connections
    }
    per_pod, pods = spec.pooling.max_client_connections, clients.surviving_pods(wanted.replicas)
    total = f"The declared clients can open {sum(count for _, count in opened)} connections"
    cures = [
        f"Raise maxClientConnections of {short.user or 'spec.pooling'} from {short.limit} to {short.needed}."
        for short in clients.shortfalls(opened, replicas=wanted.replicas, per_pod=per_pod, user_limits=limits)
    ]
    room = f"with one pod down, the pooler takes {pods * per_pod}."
    return Verdict(
        not cures, Reason.TOO_MANY_CLIENTS if cures else Reason.FIT, listed([f"{total}; {room}", *cures])
    )
