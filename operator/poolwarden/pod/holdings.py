"""What the pod tells the operator of each quota: the most it may be using, and how much it could use."""

import math
from collections import Counter
from collections.abc import Mapping

from poolwarden.contract.quotas import user_clients_quota, user_servers_quota
from poolwarden.contract.report import Holding
from poolwarden.engine.engine import Engine
from poolwarden.engine.pools import UserPool


def _coarse(number: int) -> int:
    """Rounds up in steps of a fifth, so that the report changes less often than the load."""
    return number if number <= 5 else math.ceil(1.2 ** math.ceil(math.log(number, 1.2)))


def _of_user(share: int, *, used: int, want: int) -> Holding:
    return Holding(max(share, used), 0, _coarse(want + 1))


def holdings(engine: Engine, wants: Mapping[UserPool, int]) -> dict[str, Holding]:
    shares, limits = engine.grant.shares, engine.pools.limits
    of_server: Counter[str] = Counter()
    of_user: Counter[str] = Counter()
    for entry, want in wants.items():
        user, limit = entry.key.user, entry.pool.tenant.limit.size
        # What a user's own limit holds back is no demand on the server.
        of_server[entry.upstream.quota] += max(0, min(want, limit - of_user[user]))
        of_user[user] += want
    warm: Counter[str] = Counter()
    for entry in engine.pools.by_key.values() if engine.config.bundle.pooling.min_pool_size else ():
        warm[entry.upstream.quota] += entry.pool.min_size
    found = {}
    for quota, upstream in engine.servers.by_quota.items():
        if quota in shares:
            used = len(upstream.share.slots) + (upstream.overhead if shares[quota] else 0)
            wanted = upstream.overhead + _coarse(max(of_server[quota], warm[quota]) + 1)
            found[quota] = Holding(max(shares[quota], used), used, wanted)
    for quota in shares.keys() - found.keys():
        share, user = shares[quota], quota.partition("/")[2]
        if quota == user_servers_quota(user):
            used = limits[user].used + share - limits[user].size if user in limits else 0
            found[quota] = _of_user(share, used=used, want=of_user[user])
        elif quota == user_clients_quota(user):
            found[quota] = _of_user(share, used=engine.roster.by_user[user], want=engine.roster.by_user[user])
    return found
