"""Pods on two nodes, and the loss of one."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import pytest

from tests.harness import kube, raw
from tests.harness.crowd import NEARLY_ALL, TWO_PODS, address, flood, never_refusing, wait_until_it_has
from tests.harness.flood import Census
from tests.harness.load import Load
from tests.harness.raw import Raw, sqlstates
from tests.harness.wait import wait_for
from tests.harness.worker import SPREAD, Worker

pytestmark = pytest.mark.crowd


@pytest.fixture
def worker():
    with contextlib.closing(Worker()) as node:
        yield node


@pytest.fixture
def spread(worker, pooler, own_postgres):
    return pooler(TWO_PODS | {"podTemplate": SPREAD}, postgres=own_postgres())


def test_cancels_cross_nodes_and_a_drain_of_one_cuts_no_transaction(worker, spread):
    pods = worker.near_and_far(spread)
    for runs, cancels in (pods, pods[::-1]):
        with Raw.to(spread, host=address(runs)) as client, ThreadPoolExecutor() as threads:
            sleeping = threads.submit(client.ask, raw.query("SELECT pg_sleep(25)"))
            wait_for(
                lambda: spread.postgres.sql("SELECT 1 FROM pg_stat_activity WHERE wait_event = 'PgSleep'")
            )
            client.address = address(cancels), spread.port
            client.cancel()
            assert sqlstates(sleeping.result()) == ["57014"]
    with never_refusing(spread.postgres), Load(spread, short=2, pinged=4, slow=4) as load:
        kube.kubectl("drain", worker.name, "--ignore-daemonsets", "--delete-emptydir-data", "--timeout=90s")
        spread.wait_settled()
        load.advance()
    assert worker.name not in {pod["spec"]["nodeName"] for pod in spread.pods()}
    assert load.errors() == []
    load.assert_exact()


@pytest.mark.parametrize("fate", ["cut off", pytest.param("killed", marks=pytest.mark.long)])
def test_within_60_s_of_losing_the_busy_pods_node_its_locks_are_free_and_the_survivor_has_the_budget(
    worker, spread, fate
):
    near, far = worker.near_and_far(spread)
    server = spread.postgres
    with (
        never_refusing(server) as census,
        Census(server, f"client_addr = '{address(far)}'") as of_far,
        Raw.to(spread, host=address(far)) as idle,
        Raw.to(spread, host=address(far)) as replied_to,
        contextlib.ExitStack() as fault,
    ):
        idle.rows("BEGIN; SELECT pg_advisory_xact_lock(1)")
        replied_to.rows("BEGIN; SELECT pg_advisory_xact_lock(2)")
        with flood(spread, far):
            wait_until_it_has(spread, NEARLY_ALL, far)
            # Keepalives do not end this backend, because its reply is never acknowledged.
            replied_to.send(raw.query("SELECT pg_sleep(3)"))
            wait_for(
                lambda: server.sql(
                    "SELECT 1 FROM pg_stat_activity WHERE now() - query_start > '2 s' AND state = 'active'"
                )
            )
            fault.enter_context(worker.cut_off()) if fate == "cut off" else worker.kill()
        with flood(spread, near) as survivor:
            wait_until_it_has(spread, NEARLY_ALL, near, timeout=57)
            assert of_far.latest == 0
            assert not server.sql("SELECT 1 FROM pg_locks WHERE locktype = 'advisory'")
            if fate == "cut off":
                fault.close()
                with flood(spread, far):
                    wait_until_it_has(spread, 30, far, timeout=60)
    assert census.peak < 97
    assert not survivor.errors
