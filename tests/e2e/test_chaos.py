"""A seeded mix of every change and failure, under load. CHAOS_SECONDS and CHAOS_SEED vary it."""

import contextlib
import os
import random
import re
import time

import pytest

from tests.harness import kube, operator, processes, tls
from tests.harness.command import on
from tests.harness.crowd import flood, wait_until_it_has
from tests.harness.flood import Census
from tests.harness.load import Load
from tests.harness.outage import api_server_stopped
from tests.harness.pooler import Pooler
from tests.harness.wait import wait_for
from tests.harness.worker import TOLERATIONS, Worker

SECONDS = int(os.environ.get("CHAOS_SECONDS", "0"))
SEED = int(os.environ.get("CHAOS_SEED", "1"))

CLIENTS = {"short": 2, "pinged": 3, "plain": 2, "asyncpg": 2}
OF_POOLERS = "usename LIKE 'role%'"
REFUSED = re.compile(r"Connection refused|Connect call failed")
# A client tries 20 times a second, and the kubelet waits up to 20 s before it starts a container that died twice.
RETRIES_WHILE_DOWN = 20 * 20


class Chaos:
    def __init__(self, p, rng, worker):
        self.p = p
        self.rng = rng
        self.worker = worker
        self.neighbour = None
        self.kills = 0
        self.censuses = [Census(p.postgres, OF_POOLERS)]

    def scale(self):
        self.p.patch({"database": {"vcpus": self.rng.choice([4, 8, 12])}})

    def roll(self):
        self.p.patch({"podTemplate": {"metadata": {"annotations": {"roll": str(self.rng.random())}}}})

    def delete_a_pod(self):
        self.p.ns.delete("Pod", self.rng.choice(self.p.pods())["metadata"]["name"])

    def retune(self):
        pooling = {"maxPoolSize": self.rng.randint(2, 20), "serverLifetime": self.rng.choice([2, 3600])}
        self.p.patch({"pooling": pooling, "budget": {"connections": self.rng.randint(15, 77)}})

    def set_the_same_password(self):
        self.p.postgres.set_password(self.p.role, self.p.role.password)

    def rotate_the_certificate(self):
        self.p.ns.secret("theirs", **tls.issue(self.p.host))
        self.p.patch({"tls": {"certificateSecret": {"name": "theirs"}}})

    def reconnect(self):
        on(self.p, "reconnect")

    def switch_over(self):
        if self.neighbour:
            self.neighbour = self.neighbour.delete()
        old, new = self.p.wait_ready(120).postgres, self.p.postgres.standby()
        on(self.p, "pause", "--for", "90s")
        self.censuses[-1].close()
        old.stop()
        new.promote()
        self.p.postgres = new
        self.censuses.append(Census(new, OF_POOLERS))
        self.p.patch({"database": {"host": new.host}})
        on(self.p, "resume")

    def kill_an_engine(self):
        pod = self.rng.choice(self.p.wait_ready(120).pods())
        self.kills += 1
        processes.kill(pod, "pooler", "python")

    def crowd_the_server(self):
        """Another pooler is flooded, or direct clients take more than half of the slots."""
        if self.rng.random() < 0.5:
            neighbour = self._neighbour().wait_ready(120)
            with flood(neighbour):
                wait_until_it_has(neighbour, 10, timeout=60)
            return
        role = self.p.postgres.create_role(f"outsider_{self.rng.getrandbits(32)}")
        with contextlib.ExitStack() as stack:
            while len(self.p.postgres.sql("SELECT 1 FROM pg_stat_activity WHERE datid IS NOT NULL")) < 88:
                stack.enter_context(self.p.postgres.connect(role=role))
            time.sleep(self.rng.uniform(2, 6))

    def _neighbour(self):
        self.neighbour = self.neighbour or Pooler(self.p.ns, self.p.postgres, name="neighbour")
        return self.neighbour

    def hang_an_engine(self):
        pod = self.rng.choice(self.p.wait_ready(120).pods())
        self.kills += 1
        with processes.frozen(pod, "pooler", "python"):
            wait_for(lambda: "python" not in processes.pids(pod, "pooler"), 60, interval=1)

    def cut_off_a_node(self):
        self.p.wait_ready(120)
        self.kills += 1
        with self.worker.cut_off():
            time.sleep(self.rng.uniform(5, 35))

    def kill_the_operator(self):
        leader = wait_for(operator.leader, 60)
        kube.delete("Pod", leader["metadata"]["name"], operator.NAMESPACE, grace=0)

    def stop_the_api_server(self):
        with api_server_stopped():
            time.sleep(self.rng.uniform(0, 3))


# These two are slow, and have tests of their own. `make chaos` mixes them in.
SLOW = () if SECONDS else ("hang_an_engine", "cut_off_a_node")
ACTIONS = [name for name in vars(Chaos) if not name.startswith("_") and name not in SLOW]


@pytest.fixture
def worker():
    with contextlib.closing(Worker()) if SECONDS else contextlib.nullcontext() as node:
        yield node


@pytest.mark.alone
@pytest.mark.long
@pytest.mark.timeout(SECONDS + 600)
def test_no_acknowledged_commit_is_lost_or_doubled_and_it_ends_ready(worker, pooler, own_postgres):
    rng = random.Random(SEED)
    p = pooler(
        {"database": {"vcpus": 8}, "podTemplate": {"spec": {"tolerations": TOLERATIONS}}},
        postgres=own_postgres(),
    )
    chaos, deadline = Chaos(p, rng, worker), time.monotonic() + SECONDS
    dsn = p.dsn(sslmode="require", connect_timeout=40)
    actions = 0
    with Load(p, dsn=dsn, **CLIENTS) as load:
        while True:
            for action in rng.sample(ACTIONS, len(ACTIONS)):
                print(time.strftime("%X"), action)
                getattr(chaos, action)()
                actions += 1
                load.advance(rng.randint(20, 150), timeout=120)
            if time.monotonic() > deadline:
                break
        operator.wait_ready()
        p.wait_settled(120)
        load.advance()
    chaos.censuses[-1].close()
    rows = load.rows()
    print(f"{len(load.acknowledged)} commits, {len(load.failures)} errors: {load.failures[:20]}")
    assert load.acknowledged <= rows.keys()
    assert set(rows.values()) == {1}
    assert max(census.peak for census in chaos.censuses) <= 77
    assert not [failure for failure in load.failures if "too many" in failure.error]
    # Only a killed or lost engine cuts a transaction, and then at most one of each client.
    clients = sum(CLIENTS.values())
    assert len([failure for failure in load.failures if failure.when != "before"]) <= chaos.kills * clients
    # A drain closes a connection once. Until a killed engine is back, its part of the new connections is refused.
    refused = [failure for failure in load.failures if REFUSED.search(failure.error)]
    assert len(load.failures) - len(refused) <= actions * clients
    assert len(refused) <= chaos.kills * clients * RETRIES_WHILE_DOWN
