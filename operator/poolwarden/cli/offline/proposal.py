"""A manifest with the flags of `plan` laid over it."""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from poolwarden.api.base import Json
from poolwarden.api.kinds import POOLER
from poolwarden.api.pooler import Pooler
from poolwarden.cli.errors import Failure
from poolwarden.cli.offline.foreign import read
from poolwarden.cli.offline.manifest import Planned, plan_offline
from poolwarden.contract.quotas import PRIMARY
from poolwarden.plan.budget import Claim
from poolwarden.plan.sharing import Stake, part_of

# PostgreSQL's default superuser_reserved_connections.
_RESERVED = 3


class Flags(NamedTuple):
    # Fields of the spec, None where no flag is given.
    workload: Json
    pooling: Json
    vcpus: float | None
    max_connections: int | None


def blank_pooler() -> Json:
    spec = {"database": {"host": "database", "vcpus": 1}, "users": [{"secret": {"name": "user"}}]}
    return {
        "apiVersion": POOLER.api_version,
        "kind": POOLER.name,
        "metadata": {"name": "pooler"},
        "spec": spec,
    }


def propose(pooler: Pooler, objects: Sequence[Json], flags: Flags) -> Planned:
    changed = pooler.as_json()
    changed["spec"]["pooling"] |= {field: value for field, value in flags.pooling.items() if value}
    if flags.workload["containers"]:
        changed["spec"]["clients"].append({"name": "application"} | flags.workload)
    if flags.max_connections:
        # The operator's sums start from the limit that status records.
        limit = {"maxConnections": flags.max_connections, "reserved": _RESERVED}
        changed["status"]["budget"] = {"server": "", "connections": 0, "inUse": 0} | limit
    planned = plan_offline(read(Pooler, changed), objects, vcpus=flags.vcpus)
    if not planned.seen.size.vcpus:
        raise Failure(f"{pooler.key.name} takes its size from vcpusFrom, which needs a cluster. Pass --vcpus")
    return planned


def _busy(planned: Planned) -> Stake:
    stake = planned.wanted.grants.places[PRIMARY].stake
    return stake._replace(claim=Claim(0, 0, stake.ceiling.total, serving=True))


def sharing_servers(plans: Sequence[Planned]) -> Iterator[Planned]:
    for planned in plans:
        bundle, server = planned.wanted.config.bundle, planned.wanted.quotas.servers.get(PRIMARY)
        others = [
            each
            for each in plans
            if each is not planned and each.wanted.config.bundle.primary == bundle.primary
        ]
        part = None
        if server and others:
            partners = [_busy(each) for each in others if PRIMARY in each.wanted.grants.places]
            available = server.max_connections - server.reserved
            part = part_of(
                _busy(planned), partners, available=available, outsiders=0, witnessed={}, now=0
            ).quota
        yield planned._replace(partners=[each.seen.pooler.key.name for each in others], part=part)


def unchecked(planned: Planned) -> Iterator[str]:
    spec = planned.seen.pooler.spec
    if not spec.clients:
        yield f"{planned.seen.pooler.key.name} declares no application. Set spec.clients, or pass --containers."
    for user in spec.users if spec.clients else ():
        has_limits = user.max_client_connections or user.max_server_connections or user.pool_mode
        if has_limits and user.secret.name in planned.placeholders:
            yield (
                f"the limits of the user in Secret {user.secret.name} are not checked, as its role is unknown. "
                "Add that Secret to the input; any password will do."
            )
