"""The pod's pools: one for each user and database name that a client has logged in to."""

import math
from collections import Counter, defaultdict
from collections.abc import Iterator
from typing import NamedTuple

from poolwarden.contract.grant import Grant
from poolwarden.contract.quotas import PRIMARY, database_quota, name_quota, user_servers_quota
from poolwarden.contract.shares import fill
from poolwarden.engine.config import Config
from poolwarden.engine.pool.model import UNLIMITED, Limit, Pool
from poolwarden.engine.pool.scheduler import Scheduler
from poolwarden.engine.rules import Rules, may_reach, rules_of, user_limit
from poolwarden.engine.servers import Servers, Upstream
from poolwarden.engine.session.conversation import Common, Reported, Stats
from poolwarden.engine.session.statements import Texts
from poolwarden.engine.session.watchlist import Watchlist
from poolwarden.protocol.errors import TRY_LATER, Refused
from poolwarden.protocol.startup import Parameters

# A pool that has worked keeps its totals, and what it knows of logins, for this long after its last use.
_REMEMBERED = 600


class PoolKey(NamedTuple):
    user: str
    database: str
    # Startup parameters that cannot be replayed, so that its connections are opened with them.
    fixed: Parameters = ()
    # The pod's own check of its Service has a pool apart, which nobody is shown.
    is_probe: bool = False
    # For a name that is spread over replicas, the quota of the server that this pool uses.
    replica: str = ""

    @property
    def reaches(self) -> str | None:
        """The database name, or None for physical replication, which ignores it."""
        is_physical = dict(self.fixed).get(b"replication", b"database") != b"database"
        return None if is_physical else self.database


class _Target(NamedTuple):
    quota: str
    database: str


class UserPool:
    """All that the engine keeps for one pool."""

    def __init__(
        self, key: PoolKey, pool: Pool, common: Common, upstream: Upstream, database: str, rules: Rules
    ) -> None:
        self.key = key
        self.pool = pool
        self.common = common
        self.upstream = upstream
        # The database on the server. It differs from the key's for an alias.
        self.database = database
        self.rules = rules
        self.clients = 0
        self.is_declared = False
        self.used_at = -math.inf
        self.defaults: Reported = {}
        # What a login is told, by its startup parameters, and some sets of them that could not be replayed.
        self.welcomes: dict[Parameters, Reported] = {}
        self.fixed_kinds: list[Parameters] = []
        # The role's and the database's ids, and when the server last showed that it would let them in.
        self.ids: tuple[int, int] | None = None
        self.admitted_at = -math.inf
        self.logged_in_at = -math.inf

    def forget_server(self) -> None:
        self.welcomes, self.ids, self.admitted_at = {}, None, -math.inf


def _warm_keys(config: Config) -> Iterator[PoolKey]:
    for login in config.bundle.logins:
        for database in login.databases:
            if rules_of(config, login.name, database).min_size and may_reach(config, login.name, database):
                replicas = config.aliases[database].replicas if database in config.aliases else ()
                for replica in [str(server) for server in replicas] or [""]:
                    yield PoolKey(login.name, database, replica=replica)


def _divide(total: int, pools: list[Pool]) -> None:
    """Lowers the pools' sizes so that together they stay within the total."""
    # With more pools than connections, the one that has waited longest is served.
    pools.sort(key=lambda pool: pool.waiters[0].waiting_since if pool.waiters else math.inf)
    needs = fill(total, [(0, min(pool.max_size, pool.busy + len(pool.waiters))) for pool in pools])
    sizes = fill(total, [(need, pool.max_size) for need, pool in zip(needs, pools, strict=True)])
    # One pool grows only when another has shrunk.
    free = max(0, total - sum(pool.open + pool.closing for pool in pools))
    for pool, size in zip(pools, sizes, strict=True):
        pool.max_size = min(size, pool.open + pool.closing + free)
        free -= max(0, pool.max_size - pool.open - pool.closing)


class Pools:
    def __init__(self, scheduler: Scheduler, servers: Servers, config: Config, grant: Grant) -> None:
        self.by_key: dict[PoolKey, UserPool] = {}
        self.by_pool: dict[Pool, UserPool] = {}
        self.limits: dict[str, Limit] = {}
        self.stats: dict[str, Stats] = {}
        self.texts = Texts()
        self._watchlists: dict[tuple[str, str], Watchlist] = {}
        self._outdated: list[UserPool] = []
        # The pools whose size a limit on their database sets.
        self._limited: set[UserPool] = set()
        # Whether the spec or the grant limits any database.
        self._has_given_limits = False
        self._scheduler = scheduler
        self._servers = servers
        self._config = config
        self._grant = grant

    def _target(self, key: PoolKey) -> _Target:
        alias = None if key.is_probe else self._config.aliases.get(key.database)
        return _Target(
            key.replica or (alias.quota if alias else PRIMARY), alias.database if alias else key.database
        )

    def _share(self, quota: str, stated: int | None) -> int:
        """Until the operator has heard of a limit, in the spec or on the server, each pod takes an even part of it."""
        on_server = self._servers.primary.witness.limits.get(quota)
        limit = min(stated or UNLIMITED, on_server.most) if on_server else stated
        even = max(1, limit // (len(self._grant.peers) + 1)) if limit else UNLIMITED
        return self._grant.shares.get(quota, even)

    def _limit(self, user: str) -> Limit:
        limit, quota = self.limits.setdefault(user, Limit()), user_servers_quota(user)
        share, monitor = self._share(quota, user_limit(self._config, user)), self._servers.primary.monitor
        # A user's share of its own limit pays for the health check, if that must use its role.
        paid = share - (monitor is not None and monitor.connection.role == user and share > 1)
        limit.size = min(paid, self._left_of(quota))
        return limit

    def _left_of(self, quota: str) -> int:
        """What others leave of a CONNECTION LIMIT on the server."""
        limit = self._servers.primary.witness.limits.get(quota)
        return max(0, limit.most - limit.taken) if limit else UNLIMITED

    def by_limited_database(self) -> dict[str, list[UserPool]]:
        """By quota, the pools under each CONNECTION LIMIT of a database, and each maxServerConnections of a name."""
        primary, found = self._servers.primary, defaultdict(list)
        for entry in self.by_key.values() if primary.witness.limits or self._has_given_limits else ():
            if entry.key.is_probe:
                continue
            quota = database_quota(entry.database)
            # Another pod may have read the limit first.
            if entry.upstream is primary and (quota in primary.witness.limits or quota in self._grant.shares):
                found[quota].append(entry)
            if entry.rules.name_limit:
                found[name_quota(entry.key.database)].append(entry)
        return found

    def _divide_databases(self) -> None:
        for entry in self._limited:
            entry.pool.max_size = entry.rules.max_size
        groups = self.by_limited_database()
        self._limited = {entry for entries in groups.values() for entry in entries}
        for quota, entries in groups.items():
            is_stated = quota == name_quota(entries[0].key.database)
            total = self._share(quota, entries[0].rules.name_limit if is_stated else None)
            _divide(min(total, self._left_of(quota)), [entry.pool for entry in entries])

    def _watchlist(self, target: _Target) -> Watchlist:
        return self._watchlists.setdefault(target, Watchlist())

    def get(self, key: PoolKey) -> UserPool:
        if key in self.by_key and not self._is_on_target(self.by_key[key]):
            raise Refused(TRY_LATER, "the clients of a removed alias of this name are still leaving")
        if key not in self.by_key:
            target = self._target(key)
            upstream = self._servers.upstream(target.quota)
            stats = Stats() if key.is_probe else self.stats.setdefault(key.database, Stats())
            common = Common(self.texts, self._watchlist(target), stats)
            pool, rules = Pool(self._limit(key.user).on(upstream.share)), rules_of(self._config, *key[:2])
            entry = UserPool(key, pool, common, upstream, target.database, rules)
            self.by_key[key] = self.by_pool[entry.pool] = entry
            self._configure(entry)
            self._divide_databases()
        return self.by_key[key]

    def _configure(self, entry: UserPool) -> None:
        options, key, pool = self._config.bundle.pooling, entry.key, entry.pool
        entry.common.most_copies, entry.common.is_isolated = (
            options.max_prepared_statements,
            options.session_isolation,
        )
        pool.max_size, entry.common.is_timed = entry.rules.max_size, entry.rules.query_timeout > 0
        pool.lifetime = 0 if key.is_probe else options.server_lifetime

    def outdated(self) -> list[UserPool]:
        """The pools whose name now stands for another server or database."""
        self._outdated = [entry for entry in self._outdated if not self._is_on_target(entry)]
        return self._outdated

    def _is_on_target(self, entry: UserPool) -> bool:
        return self._target(entry.key) == (entry.upstream.quota, entry.database)

    def retarget(self, entry: UserPool, now: float) -> None:
        target = self._target(entry.key)
        entry.upstream, entry.database = self._servers.upstream(target.quota), target.database
        entry.common.watchlist = self._watchlist(target)
        entry.forget_server()
        self._scheduler.move(entry.pool, self._limit(entry.key.user).on(entry.upstream.share), now)

    def follow(self, config: Config, grant: Grant) -> None:
        self._config, self._grant = config, grant
        self._has_given_limits = (
            bool(config.bundle.pooling.max_server_connections_per_database)
            or any(alias.max_server_connections for alias in config.bundle.aliases)
            or any(quota.startswith(database_quota("")) for quota in grant.shares)
        )
        declared = set(_warm_keys(config))
        for key in declared - self.by_key.keys():
            self.get(key)
        for entry in self.by_key.values():
            entry.is_declared, entry.rules = entry.key in declared, rules_of(config, *entry.key[:2])
            self._configure(entry)
        self._outdated = list(self.by_key.values())
        self._divide_databases()

    def tend(self, now: float, *, keeps_warm: bool) -> None:
        for user in self.limits:
            self._limit(user)
        unused = []
        for entry in self.by_key.values():
            pool, is_wanted = entry.pool, entry.is_declared or entry.clients > 0
            pool.min_size = entry.rules.min_size if keeps_warm and is_wanted and not entry.key.fixed else 0
            if pool.open < pool.min_size:
                self._scheduler.warm(pool, now)
            if is_wanted or pool.open or pool.closing:
                entry.used_at = now if entry.defaults else entry.used_at
            elif now - entry.used_at > _REMEMBERED:
                unused.append(entry)
        if unused:
            self._forget(unused)
        self._divide_databases()
        self._empty_unused_databases()

    def _empty_unused_databases(self) -> None:
        """DROP DATABASE waits 5 s for other connections to go (CountOtherDBBackends in PostgreSQL's procarray.c)."""
        for (quota, _), watchlist in self._watchlists.items():
            if watchlist.needs_empty_database:
                watchlist.needs_empty_database = False
                slots = self._servers.by_quota[quota].share.slots
                self._scheduler.expire(slot for slot in slots if not self.by_pool[slot.pool].clients)

    def _forget(self, unused: list[UserPool]) -> None:
        for entry in unused:
            del self.by_key[entry.key], self.by_pool[entry.pool]
        entries = self.by_key.values()
        users, databases = (
            Counter(entry.key.user for entry in entries),
            {entry.key.database for entry in entries},
        )
        watched = {(entry.upstream.quota, entry.database) for entry in entries}
        self.limits = {user: limit for user, limit in self.limits.items() if user in users}
        self.stats = {name: stats for name, stats in self.stats.items() if name in databases}
        self._watchlists = {key: watchlist for key, watchlist in self._watchlists.items() if key in watched}
        for user in {entry.key.user for entry in unused} - users.keys() - self._config.logins.keys():
            self._servers.keyring.learned.pop(user, None)

    @property
    def shown(self) -> list[UserPool]:
        """Those that a server has let in. A name that a client has only asked for is nobody's business."""
        return [
            entry
            for entry in self.by_key.values()
            if not entry.key.is_probe and (entry.defaults or entry.pool.waiters)
        ]
