"""Pauses, switchovers and failovers, with real streaming standbys."""

from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from tests.harness.command import on
from tests.harness.load import Load
from tests.harness.wait import wait_for

THREE = {"vcpus": 12}
CLIENTS = {"short": 2, "plain": 4, "asyncpg": 3}


def standby_with_data(p):
    p.sql("CREATE TABLE ledger (number bigint)")
    return p.postgres.standby()


def writes_on(p, server, **target):
    row = p.sql("SELECT host(inet_server_addr()), current_setting('transaction_read_only')", **target)
    return row == [(server.host, "off")]


def test_a_planned_switchover_with_3_pods_causes_no_error_either_way(pooler, own_postgres):
    first = own_postgres()
    p = pooler({"database": THREE}, postgres=first)
    born, second = p.incarnations(), standby_with_data(p)
    with Load(p, **CLIENTS) as load:
        # Changing the host is enough: the pods pause until the new server takes writes.
        p.patch({"database": {"host": second.host}})
        p.wait_condition("ConfigApplied", False, "SwitchingOver")
        wait_for(lambda: not p.backends())
        first.stop()
        second.promote()
        p.postgres = second
        p.wait_ready()
        load.advance()

        third = second.standby()
        on(p, "pause", "--for", "60s")
        assert not p.backends()
        second.stop()
        third.promote()
        p.patch({"database": {"host": third.host}})
        on(p, "resume")
        p.wait_ready()
        load.advance()
    assert load.errors() == []
    load.assert_exact(third)
    assert p.incarnations() == born


def test_a_pause_names_its_blocker_holds_for_a_new_pod_and_expires(pooler):
    p = pooler()
    with ThreadPoolExecutor() as threads, p.connect(autocommit=False, application_name="laggard") as blocker:
        (pid,) = blocker.execute("SELECT pg_backend_pid()").fetchone()
        pausing = threads.submit(on, p, "pause", "--for", "20s")
        wait_for(lambda: f"backend {pid}, laggard" in p.wait_condition("Paused", True, "Pausing")["message"])
        blocker.commit()
        pausing.result()
        p.wait_condition("Ready", False, "Paused")

        before = set(p.addresses())
        p.patch({"scaling": {"minReplicas": 2}})
        wait_for(lambda: p.status()["readyReplicas"] == 2)
        (newborn,) = set(p.addresses()) - before
        ends = p.get()["metadata"]["annotations"]["poolwarden.dev/pause-until"]
        assert p.sql("SELECT now() >= %s", [ends], host=newborn, connect_timeout=40) == [(True,)]
    p.wait_condition("Paused", False)

    p.wait_ready().sql("SELECT 1")
    old = p.backends()
    on(p, "reconnect")
    wait_for(lambda: not p.backends() & old)


def test_a_black_holed_primary_gives_errors_and_a_new_dns_answer_is_followed(pooler, ns, own_postgres):
    first = own_postgres(names=[ns.dns_name("db")])
    p = pooler({"database": {"host": ns.point_dns("db", first.host)}}, postgres=first)
    born, second = p.incarnations(), standby_with_data(p)
    with ThreadPoolExecutor() as threads, p.connect() as running, p.connect(autocommit=False) as between:
        between.execute("SELECT 1")
        in_mid_query = threads.submit(running.execute, "SELECT pg_sleep(200)")
        wait_for(lambda: first.sql("SELECT 1 FROM pg_stat_activity WHERE query = 'SELECT pg_sleep(200)'"))
        with first.black_hole():
            with pytest.raises(psycopg.OperationalError):
                between.execute("SELECT 1")
            assert isinstance(in_mid_query.exception(), psycopg.OperationalError)
            assert "nothing answers" in p.wait_condition("DatabaseReachable", False, "TCPFailed")["message"]

            second.promote()
            ns.point_dns("db", second.host)
            wait_for(lambda: writes_on(p, second))
            p.wait_ready()
    assert p.incarnations() == born


def test_a_demoted_primary_is_noticed_and_left(pooler, ns, own_postgres):
    first = own_postgres(names=[ns.dns_name("db")])
    p = pooler({"database": {"host": ns.point_dns("db", first.host)}}, postgres=first)
    second = standby_with_data(p)
    first.configure(default_transaction_read_only="on")
    first.sql("SELECT pg_reload_conf()")
    p.wait_condition("DatabaseReachable", False, "ReadOnly")

    with p.connect() as connected:
        connected.execute("SELECT 1")
        second.promote()
        ns.point_dns("db", second.host)
        p.wait_ready()
        assert connected.execute("SELECT host(inet_server_addr())").fetchone() == (second.host,)
    assert writes_on(p, second)


def test_pods_stay_on_the_old_server_while_the_new_one_is_a_standby_and_move_when_it_is_promoted(
    pooler, own_postgres
):
    first = own_postgres()
    p = pooler({"database": {"vcpus": 8}}, postgres=first)
    second = standby_with_data(p)
    p.patch({"database": {"host": second.host}})
    assert "Promote it" in p.wait_condition("Ready", False, "StandbyNotPromoted")["message"]
    assert all(writes_on(p, first, host=host) for host in p.addresses())
    second.promote()
    p.wait_ready()
    assert all(writes_on(p, second, host=host) for host in p.addresses())


def test_a_pod_with_no_share_does_not_hold_up_a_switchover(pooler, own_postgres):
    first = own_postgres()
    p = pooler(postgres=first)
    (serving,) = p.addresses()
    p.patch({"budget": {"connections": 3}, "scaling": {"minReplicas": 2}})
    wait_for(lambda: len(set(p.addresses())) == 2)
    second = standby_with_data(p)
    second.promote()
    p.patch({"database": {"host": second.host}})
    wait_for(lambda: writes_on(p, second, host=serving), 25)
