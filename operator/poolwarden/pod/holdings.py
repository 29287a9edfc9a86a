"""What the pod tells the operator of each quota: the most it may be using, and how much it could use."""

from collections import Counter
from collections.abc import Mapping

from poolwarden.contract.quotas import database_quota, name_quota, user_clients_quota, user_servers_quota
from poolwarden.contract.report import Holding
from poolwarden.contract.shares import coarse
from poolwarden.engine.engine import Engine
from poolwarden.engine.pools import UserPool
from poolwarden.protocol.startup import printable


def _of_limit(share: int, *, used: int, want: int) -> Holding:
    return Holding(max(share, used), 0, coarse(want + 1))


def holdings(engine: Engine, wants: Mapping[UserPool, int]) -> dict[str, Holding]:
    shares, limits = engine.grant.shares, engine.pools.limits
    of_server: Counter[str] = Counter()
    of_user: Counter[str] = Counter()
    for entry, want in wants.items():
        user, limit = entry.key.user, entry.pool.tenant.limit.size
        # What a limit of the user or the database holds back is no demand on the server.
        of_server[entry.upstream.quota] += max(0, min(want, limit - of_user[user], entry.pool.max_size))
        of_user[user] += want
    warm: Counter[str] = Counter()
    for entry in engine.pools.by_key.values():
        warm[entry.upstream.quota] += entry.pool.min_size
    found = {}
    for quota, upstream in engine.servers.by_quota.items():
        if quota in shares:
            used = len(upstream.share.slots) + (upstream.overhead if shares[quota] else 0)
            wanted = upstream.overhead + coarse(max(of_server[quota], warm[quota]) + 1)
            found[quota] = Holding(max(shares[quota], used, upstream.usable), used, wanted)
    monitor, by_database = engine.servers.primary.monitor, engine.pools.by_limited_database()
    health_role = monitor.connection.role if monitor else None
    for quota in shares.keys() - found.keys():
        share, user = shares[quota], quota.partition("/")[2]
        if quota == user_servers_quota(user):
            used = (limits[user].used if user in limits else 0) + (user == health_role and share > 1)
            found[quota] = _of_limit(share, used=used, want=of_user[user])
        elif quota == user_clients_quota(user):
            found[quota] = _of_limit(
                share, used=engine.roster.by_user[user], want=engine.roster.by_user[user]
            )
        elif quota in (database_quota(user), name_quota(user)):
            entries = by_database.get(quota, [])
            used = sum(entry.pool.open + entry.pool.closing for entry in entries)
            found[quota] = _of_limit(share, used=used, want=sum(wants.get(entry, 0) for entry in entries))
    return found


def server_limits(engine: Engine) -> dict[str, int]:
    """By quota, the CONNECTION LIMIT of each role and database that this pod serves."""
    if not (limits := engine.servers.primary.witness.limits):
        return {}
    users = engine.config.logins.keys() | engine.pools.limits.keys()
    quotas = [*map(user_servers_quota, users), *engine.pools.by_limited_database()]
    return {quota: limits[quota].most for quota in quotas if quota in limits}


def limited(engine: Engine) -> tuple[str, ...]:
    """The quotas that the pod needs under the limits that spec.pooling sets for each user and each name."""
    options, quotas = engine.config.bundle.pooling, set()
    if options.max_server_connections_per_user:
        quotas |= {user_servers_quota(entry.key.user) for entry in engine.pools.shown if entry.defaults}
    if options.max_server_connections_per_database:
        quotas |= {name_quota(entry.key.database) for entry in engine.pools.shown if entry.defaults}
    # JSON cannot hold a name that is not UTF-8. Each pod keeps its even part of such a one's limit.
    return tuple(sorted(quota for quota in quotas if printable(quota) == quota))
