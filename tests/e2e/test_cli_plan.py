"""What `plan` advises holds for real SQLAlchemy processes."""

import contextlib
import json
import select
import subprocess
import sys

import pytest
import sqlalchemy

from tests.harness.command import poolwarden
from tests.harness.wait import wait_for

PROCESSES = 3
# Takes every connection that its pool allows, uses each, reports, and keeps them until its input ends.
WORKER = """
import json, sys, sqlalchemy
settings = json.loads(sys.argv[2])
engine = sqlalchemy.create_engine(sys.argv[1], **settings)
held = []
try:
    for _ in range(settings["pool_size"] + settings["max_overflow"]):
        held.append(engine.connect())
        held[-1].exec_driver_sql("SELECT 1")
        held[-1].commit()
    print("ok", flush=True)
except sqlalchemy.exc.OperationalError as error:
    print("refused" if "maxClientConnections" in str(error) else repr(error), flush=True)
sys.stdin.read()
"""


def url(pooler):
    return pooler.dsn().replace("postgresql:", "postgresql+psycopg:")


def advice(pooler, *, code):
    manifest = json.dumps(pooler.get())
    done = poolwarden("plan", "-", "--containers", PROCESSES, "-o", "json", stdin=manifest, code=code)
    return json.loads(done.stdout)["items"][0]["applications"][0]["engine"]


def outcomes(pooler, settings):
    command = [sys.executable, "-c", WORKER, url(pooler), json.dumps(settings)]
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE}
    with contextlib.ExitStack() as stack:
        workers = [
            stack.enter_context(subprocess.Popen(command, text=True, **pipes)) for _ in range(PROCESSES)
        ]
        return {worker.stdout.readline().strip() for worker in workers}


@pytest.fixture(scope="module")
def orders(module_pooler):
    return module_pooler({"pooling": {"maxClientConnections": 20, "maxPoolSize": 4}})


def test_default_pools_are_refused_as_foretold_and_the_advised_ones_are_not(orders):
    assert outcomes(orders, advice(orders, code=3)) == {"ok"}
    assert "refused" in outcomes(orders, {"pool_size": 5, "max_overflow": 10})


def test_the_advised_engine_outlives_the_idle_timeout_and_a_plain_one_does_not(orders):
    orders.patch({"pooling": {"clientConnectionIdleTimeout": 2, "maxClientConnections": 100}})
    orders.wait_ready()
    advised, plain = (sqlalchemy.create_engine(url(orders), **each) for each in (advice(orders, code=0), {}))

    def query(engine):
        with engine.connect() as connection:
            return connection.exec_driver_sql("SELECT 1").scalar()

    assert query(advised) == query(plain) == 1
    with orders.connect() as last:
        wait_for(lambda: select.select([last], [], [], 0)[0], what="the pooler to close an idle client")
        last.close()
    assert query(advised) == 1
    with pytest.raises(sqlalchemy.exc.OperationalError):
        query(plain)
    advised.dispose()
