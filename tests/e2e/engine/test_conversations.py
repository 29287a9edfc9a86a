"""Seeded conversations get the replies of a direct connection, whoever else uses the one server connection.

CONVERSATIONS sets how many seeds run, and FIRST_SEED where they begin.
"""

import os
import random

import pytest

from tests.harness import conversations, raw
from tests.harness.conversations import Script, assert_alike, meddling, play_all
from tests.harness.raw import Raw

FIRST = int(os.environ.get("FIRST_SEED", "0"))
SEEDS = range(FIRST, FIRST + int(os.environ.get("CONVERSATIONS", "12")))
# The pooler cannot see this state: the names of the functions are nowhere in the text, or in the catalog.
UNSEEN = """SELECT query_to_xml('SELECT set_con' || 'fig(''app.inner'', ''stranger'', false), '
  || 'pg_advisory' || '_lock(99), set_con' || 'fig(''enable_sort'', ''off'', false)', true, true, '')"""


@pytest.fixture(scope="module")
def pooler(module_local):
    p = module_local({"pooling": {"maxPoolSize": 1, "maxPreparedStatements": 3}})
    p.other = p.postgres.create_role(options=f"ROLE {p.role.name}").name
    p.postgres.sql(conversations.FUNCTIONS, dbname=p.dbname)
    return p


class Stranger:
    """Takes the connection whenever it is free, and leaves it in the worst state that it can."""

    def __init__(self, pooler, seed):
        self.pooler, self.dice = pooler, random.Random(seed)
        self.client = Raw.to(pooler, application_name="stranger", DateStyle="German")

    def __call__(self):
        acts = [self.litter] * 30 + [self.time_out, self.time_out, self.cancel, self.vanish]
        self.dice.choice(acts)()

    def litter(self):
        self.client.send(raw.close("a"), raw.parse("SELECT 'stranger'", "a"), raw.run(UNSEEN), raw.SYNC)
        self.client.until_ready()

    def time_out(self):
        self.client.ask(raw.query("SET statement_timeout = 1; SET TIME ZONE 11"))
        self.client.ask(raw.query("SELECT pg_sleep(0.002)"))
        self.client.ask(raw.query("RESET ALL"))

    def cancel(self):
        self.client.send(raw.query(f"SELECT pg_sleep({self.dice.random() / 200})"))
        self.client.cancel()
        self.client.until_ready()

    def vanish(self):
        unfinished = [
            raw.query("BEGIN; SET work_mem = '1GB'"),
            raw.run("SELECT 1"),
            raw.query("SELECT 1")[:7],
        ]
        unfinished += [
            raw.query("SELECT pg_advisory_lock(98)"),
            raw.query("SELECT generate_series(1, 100000)"),
        ]
        with Raw.to(self.pooler) as doomed:
            doomed.send(self.dice.choice(unfinished))


@pytest.mark.parametrize("with_state", [False, True], ids=["protocol", "state"])
@pytest.mark.parametrize("seed", SEEDS)
def test_each_client_gets_the_replies_of_a_direct_connection(pooler, seed, with_state):
    scripts = [Script(seed, number, rounds=60, state=with_state and pooler.other) for number in range(3)]
    direct = play_all(pooler, scripts, direct=True)
    stranger = Stranger(pooler, seed)
    with stranger.client, meddling(stranger):
        pooled = play_all(pooler, scripts, direct=False)
    assert_alike(scripts, direct, pooled)


@pytest.mark.parametrize(
    "pooling", [{"serverLifetime": 0}, {"poolMode": "session"}, {"maxPreparedStatements": 0}], ids=str
)
def test_so_it_does_with_other_options(local, pooler, pooling):
    other = local({"pooling": {"maxPoolSize": 1} | pooling}, role=pooler.role, dbname=pooler.dbname)
    for seed in SEEDS[: 1 + len(SEEDS) // 10]:
        scripts = [Script(seed, number, rounds=40, state=pooler.other) for number in range(3)]
        assert_alike(scripts, play_all(other, scripts, direct=True), play_all(other, scripts, direct=False))
