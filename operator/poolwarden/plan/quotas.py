"""The limits that hold over all of a pooler's pods."""

from collections import Counter
from collections.abc import Iterator
from typing import NamedTuple

from poolwarden.api.status import ServerBudget
from poolwarden.contract.bundle import LoginKind
from poolwarden.contract.quotas import (
    PRIMARY,
    database_quota,
    least_share,
    name_quota,
    user_clients_quota,
    user_servers_quota,
)
from poolwarden.contract.report import ServerState
from poolwarden.plan import budget
from poolwarden.plan.budget import Quota
from poolwarden.plan.config import Config
from poolwarden.plan.observed import Observed


class Quotas(NamedTuple):
    by_name: dict[str, Quota]
    # The servers whose limit is known, by the name of their quota.
    servers: dict[str, ServerBudget]


def _last_known(seen: Observed, name: str) -> ServerState | None:
    states = [report.servers[name] for report in seen.reports if name in report.servers]
    if known := [state for state in states if state.max_connections]:
        return min(
            known, key=lambda state: (state.problem is not None, state.max_connections - state.reserved)
        )
    if recorded := seen.pooler.status.budget:
        for server in [recorded] if name == PRIMARY else [s for s in recorded.others if s.server == name]:
            return ServerState(max_connections=server.max_connections, reserved=server.reserved)
    return None


def _limits(seen: Observed, config: Config) -> Iterator[tuple[str, int]]:
    """Of two limits on one quota, the lower holds."""
    pooling, users = seen.pooler.spec.pooling, config.logins.users
    stated = {user_servers_quota(role): user.max_server_connections for role, user in users.items()}
    stated |= {user_clients_quota(role): user.max_client_connections for role, user in users.items()}
    stated |= {name_quota(alias.name): alias.max_server_connections for alias in config.bundle.aliases}
    for_each = {
        user_servers_quota(""): pooling.max_server_connections_per_user,
        name_quota(""): pooling.max_server_connections_per_database,
    }
    # Only the pods know which users and names are in use.
    for name in sorted({name for report in seen.reports for name in report.limited}):
        stated[name] = stated.get(name) or for_each.get("".join(name.partition("/")[:2]))
    yield from ((name, most) for name, most in stated.items() if most)
    for report in seen.reports:
        for name, most in report.limits.items():
            if name.startswith((user_servers_quota(""), database_quota(""))):
                yield name, most


def quotas_of(seen: Observed, config: Config, replicas: int) -> Quotas:
    spec, bundle = seen.pooler.spec, config.bundle
    quotas = Quotas({}, {})
    with_lookup = bool(bundle.roles(LoginKind.LOOKUP))
    others = sorted(bundle.other_servers)
    states = {name: _last_known(seen, name) for name in (PRIMARY, *others)}
    # A reader endpoint leads to the primary when there is no replica.
    names_of = Counter(state.identity for state in states.values() if state and state.identity)
    for name, state in states.items():
        least = least_share(with_lookup=with_lookup and name == PRIMARY)
        if state is None:
            # Just enough for each pod to log in and read the limit.
            enough = least * max(replicas, len(seen.pods))
            quotas.by_name[name] = Quota(min(enough, spec.budget.connections or enough), least)
            continue
        total = budget.connections(
            spec.budget, max_connections=state.max_connections, reserved=state.reserved
        )
        total //= names_of[state.identity] or 1
        quotas.by_name[name] = budget.server_quota(total, least=least)
        quotas.servers[name] = ServerBudget(
            server=str(bundle.primary) if name == PRIMARY else name,
            max_connections=state.max_connections,
            reserved=state.reserved,
            connections=total,
            in_use=sum(report.holdings[name].used for report in seen.reports if name in report.holdings),
        )
    for name, most in _limits(seen, config):
        quotas.by_name[name] = min(quotas.by_name.get(name, Quota(most, 1)), Quota(most, 1))
    return quotas
