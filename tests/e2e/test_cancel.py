"""A cancel request reaches its query whichever pod receives it."""

import contextlib
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.harness import connector, kube
from tests.harness.wait import wait_for


@pytest.fixture(scope="module")
def shared(module_pooler):
    return module_pooler({"database": {"vcpus": 12}})


@pytest.fixture(params=[6432, 3307])
def connect(request, shared):
    if request.param == 6432:
        yield shared.connect
    else:
        with connector.tunnel(shared) as port:
            yield lambda: shared.connect(host="127.0.0.1", port=port, sslmode="disable")


@contextlib.contextmanager
def sleeping(p, connections):
    """Each connection runs a long query, which must have been cancelled by the end."""
    running = (
        "SELECT count(*) FROM pg_stat_activity WHERE state = 'active' AND query ~ 'sleep' AND datname = %s"
    )
    with ThreadPoolExecutor(len(connections)) as threads:
        queries = [threads.submit(connection.execute, "SELECT pg_sleep(40)") for connection in connections]
        wait_for(lambda: p.postgres.sql(running, [p.dbname]) == [(len(connections),)])
        yield
        assert [type(query.exception()) for query in queries] == [psycopg.errors.QueryCanceled] * len(queries)


def cancel_all(p, connect, count):
    for _ in range(count // 6):
        with contextlib.ExitStack() as stack:
            connections = [stack.enter_context(connect()) for _ in range(6)]
            with sleeping(p, connections):
                for connection in connections:
                    connection.cancel_safe(timeout=10)


def test_30_of_30_cancels_work_with_3_pods(shared, connect):
    cancel_all(shared, connect, 30)


def test_cancels_work_after_scaling_and_reach_a_draining_pod(shared):
    shared.change({"database": {"vcpus": 16}})
    cancel_all(shared, shared.connect, 12)

    with shared.connect() as connection:
        (address,) = connection.execute("SELECT host(inet_client_addr())").fetchone()
        (name,) = (pod["metadata"]["name"] for pod in shared.pods() if pod["status"]["podIP"] == address)
        with sleeping(shared, [connection]):
            shared.ns.delete("Pod", name)
            wait_for(lambda: "closing clients" in kube.logs(name, shared.ns.name, "pooler"))
            connection.cancel_safe(timeout=10)
