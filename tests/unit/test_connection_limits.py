"""A pod keeps to its part of a CONNECTION LIMIT, whether it or the operator has heard of that first."""

import pytest

from poolwarden.contract.grant import Grant, Peer
from poolwarden.contract.quotas import database_quota, user_servers_quota
from poolwarden.engine.config import prepare
from poolwarden.engine.pool.scheduler import Scheduler
from poolwarden.engine.pools import PoolKey, Pools
from poolwarden.engine.server.witness import ConnectionLimit
from poolwarden.engine.servers import Servers
from poolwarden.plan.wanted import plan
from tests.planning import observed

each_kind = pytest.mark.parametrize("quota", [database_quota("shop"), user_servers_quota("app")])


def most_on_one_of_two_pods(*, shares, limits):
    bundle, scheduler = plan(observed()).config.bundle, Scheduler()
    config, grant = prepare(bundle), Grant(1, "", bundle.primary, shares, peers=(Peer(2, "10.0.0.2"),))
    servers = Servers(scheduler, lambda: None)
    servers.primary.witness.limits = limits
    pools = Pools(scheduler, servers, config, grant)
    pools.follow(config, grant)
    pool = pools.get(PoolKey("app", "shop")).pool
    return min(pool.max_size, pool.tenant.limit.size)


@each_kind
def test_a_share_holds_before_the_pod_has_read_the_limit(quota):
    assert most_on_one_of_two_pods(shares={quota: 3}, limits={}) == 3


@each_kind
def test_a_pod_takes_an_even_part_until_it_has_a_share(quota):
    limits = {quota: ConnectionLimit(most=10, taken=0)}
    assert most_on_one_of_two_pods(shares={}, limits=limits) == 5
    assert most_on_one_of_two_pods(shares={quota: 8}, limits=limits) == 8
