"""A primary and two standbys: writes follow the one, and reads spread over the others."""

import contextlib
from collections import Counter

import pytest

from tests.harness.load import Load
from tests.harness.network import endpoint
from tests.harness.wait import fails, wait_for

WHERE = "SELECT host(inet_server_addr())"


def spread(clients):
    return Counter(client.execute(WHERE).fetchone()[0] for client in clients)


def is_even(counts, *servers):
    even = counts.total() / len(servers)
    return counts.keys() == {each.host for each in servers} and all(
        abs(n - even) <= 0.2 * even for n in counts.values()
    )


@pytest.fixture
def three(pooler, own_postgres):
    """The list begins with a standby."""
    primary = own_postgres()
    p = pooler({"database": {"vcpus": 8}}, postgres=primary)
    p.sql("CREATE TABLE ledger (number bigint)")
    one, two = primary.standby(), primary.standby()
    reads = {"name": "reads", "database": p.dbname, "hosts": [one.host, two.host], "maxLag": 1}
    p.change({"database": {"host": None, "hosts": [one.host, primary.host, two.host]}, "databases": [reads]})
    p.wait_condition("DatabaseReachable", True)
    wait_for(lambda: len(p.status()["budget"]["others"]) == 2)
    with contextlib.ExitStack() as stack:
        readers = [stack.enter_context(p.connect(dbname="reads")) for _ in range(20)]
        yield p, readers, reads, (primary, one, two)


def test_reads_spread_survive_a_lost_standby_and_writes_follow_a_promotion(three):
    p, readers, _, (primary, one, two) = three
    born, generation = p.incarnations(), p.get()["metadata"]["generation"]
    wait_for(lambda: is_even(spread(readers), one, two))
    for pod in p.addresses():
        # One client that stays must not keep the others off its replica.
        with p.connect(dbname="reads", host=pod):
            assert is_even(Counter(p.sql(WHERE, dbname="reads", host=pod)[0][0] for _ in range(20)), one, two)
    assert p.sql(WHERE) == [(primary.host,)]
    for reader in readers:
        reader.execute("SET work_mem = '7MB'")
    spread(readers)

    one.stop()
    # A query that crosses the server's goodbye on the wire fails, as it would on a direct connection.
    assert all(p.sql("SELECT 1", host=pod) for pod in p.addresses())
    assert spread(readers) == {two.host: 20}
    assert one.host in p.wait_condition("DatabaseReachable", False)["message"]
    assert p.condition("Ready")["status"] == "True"
    one.start()
    wait_for(lambda: is_even(spread(readers), one, two))
    assert {reader.execute("SHOW work_mem").fetchone() for reader in readers} == {("7MB",)}

    with Load(p, short=1, pinged=2) as load:
        primary.stop()
        two.promote()
        wait_for(lambda: p.status()["server"] == endpoint(two.host, two.port))
        p.wait_ready()
        load.advance()
    assert load.acknowledged <= load.rows(two).keys()
    assert all(p.sql(WHERE, host=pod) == [(two.host,)] for pod in p.addresses())
    assert (p.incarnations(), p.get()["metadata"]["generation"]) == (born, generation)

    primary.start()
    wait_for(
        lambda: (
            f"The pods stay on {endpoint(two.host, two.port)}" in p.condition("DatabaseReachable")["message"]
        )
    )
    assert p.sql(WHERE) == [(two.host,)]


def test_a_lagging_standby_is_skipped_and_the_primary_serves_only_if_asked(three):
    p, readers, reads, (primary, one, two) = three
    one.sql("SELECT pg_wal_replay_pause()")
    p.sql("INSERT INTO ledger VALUES (1)")
    assert one.host in p.wait_condition("DatabaseReachable", False, "ReplicaLagging")["message"]
    wait_for(lambda: spread(readers) == {two.host: 20})
    one.stop()
    two.stop()
    assert fails(p.sql, WHERE, dbname="reads")
    p.change({"databases": [reads | {"fallbackToPrimary": True}]})
    assert spread(readers) == {primary.host: 20}
    two.start()
    wait_for(lambda: spread(readers) == {two.host: 20})


def test_a_new_pooler_whose_first_host_is_a_standby_is_ready_only_on_the_primary(pooler, own_postgres):
    primary = own_postgres()
    standby = primary.standby()
    p = pooler({"database": {"host": None, "hosts": [standby.host, primary.host]}}, postgres=primary)
    assert p.sql(WHERE) == [(primary.host,)]
