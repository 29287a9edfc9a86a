"""The scheduler under simulated loads, on a clock of the test's own."""

import heapq
import itertools
import random
from collections import Counter

import pytest

from poolwarden.engine.pool import fairness
from poolwarden.engine.pool.model import BUSY, CLOSING, UNLIMITED, Limit, Pool, Share, Waiter
from poolwarden.engine.pool.scheduler import Scheduler

LOGIN, EXIT = 0.008, 0.002


class Client(Waiter):
    def __init__(self, pool, work, think):
        super().__init__(pool)
        self.work, self.think = work, think
        self.waits = []
        self.is_gone = False


class World:
    """Plays the dispatcher, the clients and the servers. It checks every limit at each login."""

    def __init__(self, *sizes, seed=0, failures=0):
        self.dice, self.now, self.failures = random.Random(seed), 100.0, failures
        self.scheduler = Scheduler()
        self.scheduler.shares = [Share() for _ in sizes]
        for share, size in zip(self.scheduler.shares, sizes, strict=True):
            share.size = size
        self.limits, self.pools, self.clients = {}, [], []
        self.live, self.logins = set(), 0
        self._events, self._order = [], itertools.count()
        self._tick()

    def after(self, seconds, action, *args):
        heapq.heappush(self._events, (self.now + seconds, next(self._order), action, args))

    def pool(
        self, user, clients=0, *, work=0.001, think=0, size=50, limit=UNLIMITED, server=0, lifetime=3600
    ):
        self.limits.setdefault(user, Limit()).size = limit
        pool = Pool(self.limits[user].on(self.scheduler.shares[server]))
        pool.max_size, pool.lifetime = size, lifetime
        self.pools.append(pool)
        for _ in range(clients):
            self.clients.append(client := Client(pool, work, think))
            self.after(self.dice.uniform(0, think), self._ask, client)
        return pool

    def waits(self, pool=None):
        """Those that are still under way count too."""
        members = [client for client in self.clients if pool in (None, client.pool)]
        pending = [self.now - client.waiting_since for client in members if client.is_waiting]
        return sorted([*(wait for client in members for wait in client.waits), *pending])

    def forget(self):
        self.logins = 0
        for client in self.clients:
            client.waits = []

    def resize(self, share, size):
        before = share.size + share.excess
        share.size = size
        share.excess = fairness.excess(share, before)
        assert share.size + share.excess <= max(before, size)

    def _tick(self):
        for share in self.scheduler.shares:
            self.resize(share, share.size)
        for pool in self.pools:
            self.scheduler.warm(pool, self.now)
        self.scheduler.trim(self.now, 600)
        self.after(0.25, self._tick)

    def _ask(self, client):
        if not client.is_gone and self.scheduler.acquire(client, self.now):
            client.waiting_since = self.now
            self._grant(client)

    def _grant(self, client):
        if client:
            slot = client.home
            assert (slot.pool, slot.state, slot.connection) == (client.pool, BUSY, None)
            assert not slot.is_expired
            assert not slot.tenant.share.is_paused
            slot.connection = client
            client.waits.append(self.now - client.waiting_since)
            self.after(client.work * self.dice.uniform(0.5, 1.5), self._finish, client, slot)

    def _finish(self, client, slot):
        slot.connection = None
        if slot.state == BUSY:
            self._grant(self.scheduler.release(slot, self.now))
        self.after(client.think * self.dice.uniform(0.5, 1.5), self._ask, client)

    def _dial(self, slot):
        self.live.add(slot)
        self.logins += 1
        share, limit = slot.tenant.share, slot.tenant.limit
        assert sum(each.tenant.share is share for each in self.live) <= share.size + share.excess
        assert sum(each.tenant.limit is limit for each in self.live) <= limit.size
        assert sum(each.pool is slot.pool for each in self.live) <= slot.pool.max_size
        self.after(LOGIN, self._logged_in, slot)

    def _logged_in(self, slot):
        if self.dice.random() < self.failures:
            self.scheduler.failed(slot, self.now)
            self.exit(slot)
        else:
            self._grant(self.scheduler.opened(slot, self.now))

    def exit(self, slot):
        if slot in self.live:
            self.live.remove(slot)
            self.scheduler.closed(slot, self.now)

    def run(self, seconds):
        end, scheduler = self.now + seconds, self.scheduler
        while self.now < end:
            if scheduler.due <= self._events[0][0]:
                self.now = max(self.now, scheduler.due)
                scheduler.plan(self.now)
            else:
                self.now, _, action, args = heapq.heappop(self._events)
                action(*args)
            while scheduler.to_close:
                self.after(EXIT, self.exit, scheduler.to_close.pop())
            while scheduler.to_open:
                self._dial(scheduler.to_open.pop())
        return self


def test_a_lone_pool_gets_all_but_the_spare_and_logs_in_once_for_each():
    world = World(20)
    pool = world.pool("a", 100, work=0.01)
    assert (world.run(5).logins, pool.open) == (19, 19)


def test_users_share_evenly_however_many_clients_and_databases_they_have_and_then_nothing_moves():
    world = World(25)
    world.pool("first", 200, work=0.02)
    world.run(1)
    world.pool("few clients", 12, work=0.02)
    many = [world.pool("many databases", 30, work=0.02) for _ in range(4)]
    world.run(2).forget()
    assert [limit.used for limit in world.limits.values()] == [8, 8, 8]
    assert [pool.open for pool in many] == [2, 2, 2, 2]
    assert world.run(5).logins == 0


def test_a_quiet_user_waits_only_for_its_login_while_others_hold_every_other_connection():
    world = World(10)
    world.pool("hog", 30, work=1000)
    world.run(1)
    quiet = [world.pool(user, 1, think=3) for user in "ab"]
    world.run(20)
    assert max(max(world.waits(pool)) for pool in quiet) < 0.05


@pytest.mark.parametrize("size", [4, 10, 19])
def test_a_share_that_is_cut_under_long_transactions_keeps_its_spare(size):
    world = World(20)
    hog = world.pool("hog", 30, work=1000)
    world.run(1).resize(hog.tenant.share, size)
    quiet = [world.pool(user, 1, think=3) for user in "ab"]
    world.run(20)
    assert max(max(world.waits(pool)) for pool in quiet) < 0.05
    assert hog.open == 19


def test_quiet_users_do_not_keep_a_share_from_shrinking():
    world = World(20)
    share = world.pool("hog", 30, work=4).tenant.share
    world.run(1).resize(share, 5)
    for user in range(30):
        world.pool(user, 1, work=0.5)
    assert len(world.run(7).live) <= 5
    assert share.excess == 0


def test_a_modest_user_beside_a_flood_keeps_its_connections():
    world = World(20)
    world.pool("flood", 100, work=0.01)
    modest = world.pool("modest", 3, work=0.002, think=0.1)
    world.run(3).forget()
    assert world.run(10).logins < 20
    assert world.waits(modest)[-1] < 0.05


@pytest.mark.parametrize("users", [1, 10, 100])
def test_more_busy_pools_than_connections_take_turns_and_spend_little_of_them_on_logins(users):
    world = World(10)
    pools = [world.pool(n % users, 2, work=0.005) for n in range(100)]
    world.run(10)
    assert world.waits()[-1] < 2.5
    assert world.logins * (LOGIN + EXIT) < 0.12 * 10 * 10
    served = [len(world.waits(pool)) for pool in pools]
    assert min(served) > max(served) / 2


def test_1200_pools_with_a_query_every_5_s_wait_little_on_a_budget_of_29():
    world = World(27)
    for n in range(1200):
        world.pool(n % 40, 1, think=5)
    waits = world.run(10).waits()
    assert waits[len(waits) * 99 // 100] < 0.1


def test_a_user_at_its_limit_is_served_on_every_server_and_holds_nobody_back():
    world = World(10, 10)
    limited = [world.pool("limited", 10, work=0.01, limit=1, server=server) for server in (0, 0, 1)]
    free = world.pool("free", 20, work=0.01)
    world.run(5)
    assert free.open >= 8
    assert max(world.waits(pool)[-1] for pool in limited) < 1.5


def test_a_client_gets_its_own_connection_back_when_there_are_enough():
    world = World(50)
    world.pool("a", 8, work=0.001, think=0.001)
    homes = [client.home for client in world.run(2).clients]
    assert [client.home for client in world.run(1).clients] == homes
    assert len(set(homes)) == 8


def test_a_smaller_share_holds_as_transactions_end_and_a_pause_leaves_nothing_open():
    world = World(30)
    (share,) = world.scheduler.shares
    for user in "abc":
        world.pool(user, 20, work=0.05)
    world.run(1)
    share.size = 7
    assert 6 <= len(world.run(0.2).live) <= 7
    world.scheduler.pause(share, True)
    assert not world.run(0.3).live
    world.scheduler.pause(share, False)
    assert len(world.run(0.5).live) >= 6


def test_a_pool_is_kept_warm_from_slots_that_nobody_wants():
    world = World(10)
    pool = world.pool("a")
    pool.min_size = 3
    assert world.run(700).logins == pool.open == 3


def disturb(world):
    dice, scheduler = world.dice, world.scheduler
    share, pool, client = (dice.choice(each) for each in (scheduler.shares, world.pools, world.clients))
    action = dice.randrange(8)
    if action == 0:
        world.resize(share, dice.randint(1, 12))
    elif action == 1:
        scheduler.pause(share, not share.is_paused)
    elif action == 2:
        scheduler.expire(share.slots)
    elif action == 3:
        pool.max_size, pool.min_size = dice.randint(1, 8), dice.randint(0, 1)
    elif action == 4:
        scheduler.move(pool, pool.tenant.limit.on(share), world.now)
    elif action == 5 and client.is_waiting:
        scheduler.withdraw(client)
        world.after(0.1, world._ask, client)
    elif slots := [slot for slot in share.slots if BUSY - 1 <= slot.state < CLOSING]:
        (world.exit if action == 6 else scheduler.close)(dice.choice(slots))


@pytest.mark.parametrize("seed", range(60))
def test_no_mix_of_loads_and_faults_passes_a_limit_starves_a_client_or_leaks_a_slot(seed):
    dice = random.Random(seed)
    world = World(dice.randint(1, 12), dice.randint(1, 12), seed=seed, failures=0.05)
    limits = [dice.choice([1, 3, UNLIMITED]) for _ in range(4)]
    for _ in range(dice.randint(1, 10)):
        user = dice.randrange(4)
        load = {"work": dice.choice([0.003, 0.03]), "think": dice.choice([0, 0.01, 0.5])}
        where = {"limit": limits[user], "server": dice.randrange(2), "lifetime": dice.choice([0, 1, 3600])}
        world.pool(user, dice.randint(1, 8), size=dice.randint(1, 8), **load, **where)
    for _ in range(30):
        disturb(world.run(dice.random() / 10))
    for share in world.scheduler.shares:
        world.scheduler.pause(share, False)
    world.forget()
    assert all(client.waits for client in world.run(8).clients)

    for client in world.clients:
        client.is_gone = True
    world.run(8)
    for share in world.scheduler.shares:
        world.scheduler.pause(share, True)
    assert not world.run(1).live
    counts = Counter(
        (pool.open, pool.opening, pool.closing, pool.idle, len(pool.waiters)) for pool in world.pools
    )
    assert counts.keys() == {(0, 0, 0, 0, 0)}
    assert {
        tenant.open + limit.used for limit in world.limits.values() for tenant in limit.tenants.values()
    } == {0}
