"""`why` names each cause that is brought about, and no other."""

import contextlib

import psycopg
import pytest

from tests.harness import kube
from tests.harness.command import pgbench, poolwarden, wait_for_cause, why
from tests.harness.prometheus import Scrape
from tests.harness.wait import wait_for

POOL_SIZE = 3
# Honest work that costs no CPU.
WORK = "SELECT pg_sleep(0.2)"


@pytest.fixture(scope="module")
def orders(module_pooler, module_own_postgres):
    spec = {"database": {"vcpus": 8}, "pooling": {"maxPoolSize": POOL_SIZE}}
    return module_pooler(spec, postgres=module_own_postgres())


@pytest.fixture
def stack():
    with contextlib.ExitStack() as exits:
        yield exits


@pytest.fixture
def clients(orders, stack):
    """clients(n) connects them to one pod."""

    def connect(count, **params):
        host = orders.addresses()[0]
        return [
            stack.enter_context(contextlib.closing(orders.connect(host=host, **params))) for _ in range(count)
        ]

    return connect


def send(connections, query):
    """Without waiting for the answer."""
    for connection in connections:
        connection.pgconn.send_query(query.encode())


def evidence(finding):
    return "\n".join(finding["evidence"])


def test_pool_too_small(orders, stack):
    for host in orders.addresses():
        stack.enter_context(pgbench(orders.dsn(host=host), WORK, clients=24))
    finding = wait_for_cause(orders, "PoolTooSmall")
    assert f"maxPoolSize to {2 * POOL_SIZE}" in finding["cure"]
    assert f"{orders.role.name} on {orders.dbname}" in evidence(finding)
    orders.wait_condition("Saturated", True)
    header, row = (line.split() for line in kube.kubectl("get", "cpool", "-n", orders.ns.name).splitlines())
    shown = dict(zip(header, row, strict=True))
    assert (shown["READY"], shown["REASON"]) == ("True", "PoolFull")
    assert int(shown["WAITING"]) > 0


def test_uneven_pods(orders):
    crowded = orders.pods()[0]
    with pgbench(orders.dsn(host=crowded["status"]["podIP"]), WORK, clients=24):
        finding = wait_for_cause(orders, "UnevenPods")
    assert crowded["metadata"]["name"] in finding["summary"]
    assert not finding["morePodsHelp"]


def test_clients_idle_in_a_transaction(orders, clients):
    waiter, *idlers = clients(POOL_SIZE + 1, application_name="checkout")
    pids = [
        idler.execute("BEGIN").execute("SELECT pg_backend_pid(), 'hunter2'").fetchone()[0] for idler in idlers
    ]
    send([waiter], "SELECT 1")
    finding = wait_for_cause(orders, "IdleInTransaction")
    assert f"Backend {pids[0]} " in evidence(finding)
    assert "checkout" in evidence(finding)
    assert "SELECT pg_backend_pid(), '…'" in evidence(finding)
    assert f"pg_terminate_backend({pids[0]})" in finding["cure"]


def test_a_chain_of_locks_is_traced_to_its_head_outside_the_pooler(orders, clients, stack):
    orders.sql("CREATE TABLE stock (id int)")
    head = stack.enter_context(contextlib.closing(orders.postgres.connect(orders.dbname, orders.role)))
    migration, *readers = clients(POOL_SIZE + 2)
    head.execute("BEGIN").execute("SELECT FROM stock")
    send([migration], "ALTER TABLE stock ADD price int")
    wait_for(lambda: orders.postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
    send(readers, "SELECT FROM stock")
    wait_for(lambda: len(orders.postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted")) == POOL_SIZE)
    finding = wait_for_cause(orders, "LockChain")
    assert finding["summary"].startswith(f"Backend {head.info.backend_pid} heads")
    text = poolwarden("why", "orders", "-n", orders.ns, code=3).stdout
    assert "ALTER TABLE stock" in text
    assert "More pods will not help." in text
    assert "\x1b" not in text


def test_pinned_clients_are_named_with_their_reason_and_statement(orders, clients):
    waiter, *listeners = clients(POOL_SIZE + 1, application_name="worker")
    pids = [
        each.execute("LISTEN jobs").execute("SELECT pg_backend_pid()").fetchone()[0] for each in listeners
    ]
    send([waiter], "SELECT 1")
    finding = wait_for_cause(orders, "PinnedClients")
    assert f"Backend {pids[0]} " in evidence(finding)
    assert "pinned (listen) by: LISTEN jobs" in evidence(finding)
    saturated = orders.wait_condition("Saturated", True, "ClientsPinned")["message"]
    assert f"(backend {pids[0]}, worker) is pinned by LISTEN: listen" in saturated
    assert f"{POOL_SIZE} listen" in poolwarden("top", "orders", "-n", orders.ns).stdout
    pinned = (Scrape(pod).value("poolwarden_pinned_connections", reason="listen") for pod in orders.pods())
    assert sum(pinned) == POOL_SIZE


def test_slow_queries(orders, clients):
    send(clients(POOL_SIZE + 2), "SELECT pg_sleep(100)")
    finding = wait_for_cause(orders, "SlowQueries")
    assert "pg_sleep(…)" in evidence(finding)
    assert not finding["morePodsHelp"]


def test_a_forgotten_pause(orders, clients, stack):
    waiting = clients(1)
    poolwarden("pause", "orders", "-n", orders.ns, "--for", "100s")
    stack.callback(poolwarden, "resume", "orders", "-n", orders.ns)
    send(waiting, "SELECT 1")
    assert "poolwarden resume" in wait_for_cause(orders, "Paused")["cure"]


def test_login_failing(orders, stack):
    def set_password(password):
        orders.ns.secret(orders.secret, username=orders.role.name, password=password)

    set_password("not-the-password")
    stack.callback(orders.wait_condition, "UsersValid", True)
    stack.callback(set_password, orders.role.password)
    finding = wait_for_cause(orders, "LoginFailing")
    assert orders.role.name in evidence(finding)
    assert "not-the-password" not in str(finding)


def test_database_unreachable(orders, stack):
    orders.postgres.stop()
    stack.callback(wait_for, lambda: orders.sql("SELECT 1"))
    stack.callback(orders.postgres.start)
    assert orders.postgres.host in evidence(wait_for_cause(orders, "DatabaseUnreachable"))


def test_it_says_what_it_cannot_see_without_pg_monitor_only_while_clients_wait(orders, stack):
    wait_for(lambda: why(orders)["notes"] == why(orders)["findings"] == [])
    stack.enter_context(pgbench(orders.dsn(host=orders.addresses()[0]), WORK, clients=24))
    grant = f'GRANT pg_monitor TO "{orders.role.name}";'
    wait_for(lambda: any(note.endswith(grant) for note in why(orders)["notes"]))


def test_budget_reached_and_then_the_client_limit(pooler, stack):
    small = pooler({"budget": {"connections": 5}, "pooling": {"maxClientConnections": 30}}, name="small")
    with pgbench(small.dsn(), WORK, clients=24):
        finding = wait_for_cause(small, "BudgetReached")
    assert "{connections: 10}" in finding["cure"]
    assert not finding["morePodsHelp"]

    def fill():
        for _ in range(31):
            stack.enter_context(small.connect())

    with pytest.raises(psycopg.OperationalError, match="maxClientConnections"):
        fill()
    assert "refused in the last minute" in evidence(wait_for_cause(small, "ClientLimitReached"))
