"""The parts of the protocol that generated conversations do not reach."""

import struct
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from poolwarden.protocol import errors, messages, startup
from tests.harness import raw
from tests.harness.conversations import meddling
from tests.harness.raw import COPY_DONE, FLUSH, SYNC, Raw, kinds, rows_in, sqlstates
from tests.harness.wait import wait_for

MIB = 1 << 20


@pytest.fixture(scope="module")
def server(module_own_postgres):
    return module_own_postgres(wal_level="logical")


@pytest.fixture(scope="module")
def one(module_local):
    p = module_local({"pooling": {"maxPoolSize": 1}})
    p.sql("CREATE TABLE t (n int); CREATE VIEW v AS SELECT 1 AS n")
    return p


def is_running(p, sql):
    return p.postgres.sql("SELECT 1 FROM pg_stat_activity WHERE query = %s AND state = 'active'", [sql])


def test_a_large_copy_that_fails_on_its_first_row_gives_the_error_and_frees_the_connection(one):
    def load():
        with connection.cursor().copy("COPY t FROM STDIN") as copy:
            copy.write("not a number\n")
            for _ in range(200):
                copy.write("Q\0\0\0\x12DROP TABLE t\0\n" * 10_000)

    with one.connect() as connection:
        with pytest.raises(psycopg.errors.InvalidTextRepresentation):
            load()
        assert one.sql("SELECT count(*) FROM t") == [(0,)]
        assert connection.execute("SELECT 1").fetchone() == (1,)


@pytest.mark.parametrize(("row", "tags"), [("1\n", "GCZ"), ("x\n", "GEZ")])
def test_copy_as_libpq_sends_it_in_the_extended_protocol_ends_with_one_ready(one, row, tags):
    with Raw.to(one) as client:
        client.send(raw.parse("COPY t FROM STDIN"), raw.bind(), raw.execute(), SYNC)
        assert kinds(client.read() for _ in range(3)) == "12G"
        assert "G" + kinds(client.ask(raw.copy_data(row), COPY_DONE, SYNC)) == tags
        assert one.sql("DELETE FROM t RETURNING 1") == ([(1,)] if tags == "GCZ" else [])
        assert client.value("SELECT 2") == "2"


def test_a_copy_that_fails_before_it_reads_leaves_the_connection_in_step(one):
    with Raw.to(one) as client:
        client.send(
            raw.run("COPY v FROM STDIN"), SYNC, raw.copy_data("1\n"), COPY_DONE, SYNC, raw.query("SELECT 2")
        )
        replies = []
        while not rows_in(replies):
            replies += client.until_ready()
        # The first Sync is answered only if the server has failed by the time that it comes.
        assert kinds(replies) in ("12nGEZTDCZ", "12nGEZZTDCZ")
        assert one.sql("SELECT 3") == [(3,)]


def test_flush_brings_replies_with_no_sync(one):
    with Raw.to(one) as client:
        client.send(raw.run("SELECT 1"), FLUSH)
        assert kinds(client.read() for _ in range(5)) == "12TDC"
        assert kinds(client.ask(SYNC)) == "Z"


def test_a_client_that_only_prepares_and_never_syncs_lets_the_connection_go(one):
    with Raw.to(one) as client:
        client.send(raw.parse("SELECT 7", "seven"), raw.describe("seven"), FLUSH)
        assert kinds(client.read() for _ in range(3)) == "1tT"
        assert one.sql("SELECT 1") == [(1,)]
        assert rows_in(client.ask(raw.bind("seven"), raw.execute(), SYNC)) == [("7",)]


def test_a_client_that_always_has_a_request_in_the_pipeline_does_not_keep_the_connection(one):
    request = raw.run("SELECT pg_sleep(0.001)") + SYNC
    with Raw.to(one) as greedy:
        greedy.send(request * 5)
        with meddling(lambda: greedy.ask(request)):
            assert one.sql("SELECT 1") == [(1,)]


def test_large_messages_stream_both_ways_in_little_memory(local):
    p = local()
    with Raw.to(p) as client:
        client.value("SELECT 1")
        before, text = p.resident_mib("VmHWM"), "x" * 100 * MIB
        assert client.value(f"SELECT length('{text}')") == str(len(text))
        assert rows_in(client.ask(raw.run(f"SELECT length('{text}')"), SYNC)) == [(str(len(text)),)]
        assert rows_in(client.ask(raw.run("SELECT $1::text", text), SYNC)) == [(text,)]
        notice = client.ask(raw.query(f"DO $$ BEGIN RAISE NOTICE '%', repeat('n', {20 * MIB}); END $$"))
        assert (kinds(notice), len(errors.field(notice[0][1], b"M"))) == ("NCZ", 20 * MIB)
    assert p.resident_mib("VmHWM") - before < 30


@pytest.mark.parametrize(
    ("sent", "cause"),
    [
        (b"?\0\0\0\4", "invalid frontend message type 63"),
        (b"Q\0\0\0\1", "invalid message length"),
        (b"Q\x7f\0\0\0", "invalid message length"),
        (b"S\0\0\0\5x", "invalid message length"),
        (messages.message(b"B", b"no end"), "invalid string"),
    ],
)
def test_a_malformed_message_closes_that_client_alone(one, sent, cause):
    with Raw.to(one) as bystander, Raw.to(one) as client:
        with pytest.raises(errors.Refused, match=cause):
            client.ask(sent)
        assert bystander.value("SELECT 1") == "1"


@pytest.mark.parametrize(("version", "key_size"), [("3.0", 8), ("3.2", 36)])
def test_libpq_gets_the_protocol_that_it_asks_for_and_can_cancel_with_it(one, version, key_size):
    with one.connect(max_protocol_version=version) as connection, ThreadPoolExecutor() as threads:
        assert connection.pgconn.full_protocol_version == 30000 + int(version[-1])
        sleeping = threads.submit(connection.execute, "SELECT pg_sleep(30)")
        wait_for(lambda: is_running(one, "SELECT pg_sleep(30)"))
        connection.cancel_safe()
        assert isinstance(sleeping.exception(), psycopg.errors.QueryCanceled)
    with Raw(one.host, one.port) as client:
        packet = startup.packet(one.role.name, one.dbname)
        client.send(packet[:7] + bytes([int(version[-1])]) + packet[8:])
        client.log_in(one.role.password)
        assert len(client.key) == key_size


def test_a_later_protocol_and_unknown_extensions_are_negotiated_down(one):
    packet = startup.packet(one.role.name, one.dbname, ((b"_pq_.future", b"on"),))
    with Raw(one.host, one.port) as client:
        client.send(packet[:4] + struct.pack("!HH", 3, 9999) + packet[8:])
        assert client.read() == ("v", struct.pack("!HHI", 3, 2, 1) + b"_pq_.future\0")
        client.log_in(one.role.password)
        assert client.value("SELECT 1") == "1"


def test_a_waiting_clients_cancel_ends_its_wait_and_runs_nothing(one):
    with Raw.to(one) as holder, Raw.to(one) as waiter, ThreadPoolExecutor() as threads:
        holder.rows("BEGIN")
        for request in (raw.query("INSERT INTO t VALUES (1)"), raw.run("INSERT INTO t VALUES (1)") + SYNC):
            waiting = threads.submit(waiter.ask, request)
            wait_for(lambda waiting=waiting: waiter.cancel() or waiting.done())
            assert (kinds(waiting.result()), sqlstates(waiting.result())) == ("EZ", ["57014"])
        holder.rows("COMMIT")
        assert waiter.value("SELECT count(*) FROM t") == "0"


def test_a_cancel_reaches_a_parse_that_waits_for_a_lock(one):
    with one.postgres.connect(one.dbname, autocommit=False) as admin, Raw.to(one) as client:
        admin.execute("LOCK t")
        client.send(raw.parse("SELECT * FROM t", "a"), SYNC)
        wait_for(lambda: one.postgres.sql("SELECT 1 FROM pg_locks WHERE NOT granted"))
        client.cancel()
        assert sqlstates(client.until_ready()) == ["57014"]
        assert kinds(client.ask(raw.parse("SELECT 1", "a"), SYNC)) == "1Z"


def test_cancels_never_hit_another_clients_query(one):
    outcomes = set()

    def race():
        racer.send(raw.query(f"SELECT pg_sleep({len(outcomes) and time.monotonic_ns() % 9 / 1000})"))
        racer.cancel()
        outcomes.add(tuple(sqlstates(racer.until_ready())))
        racer.cancel()
        racer.cancel(victim.key[:4] + b"\0\0\0\0")

    with Raw.to(one) as racer, Raw.to(one) as victim, meddling(race):
        for _ in range(400):
            victim.rows("SELECT pg_sleep(0.003)")
    assert outcomes == {(), ("57014",)}


def test_the_query_of_a_client_that_hangs_up_is_cancelled_before_its_slot_is_used_again(one):
    with Raw.to(one) as client:
        pid = int(client.value("SELECT pg_backend_pid()"))
        client.send(raw.query("SELECT pg_sleep(100)"))
        wait_for(lambda: is_running(one, "SELECT pg_sleep(100)"))
    assert one.sql("SELECT count(*) FROM pg_stat_activity WHERE pid = %s", [pid]) == [(0,)]


@pytest.mark.parametrize("direct", [True, False], ids=["directly", "pooled"])
def test_a_client_that_ends_tls_and_waits_for_the_answer_has_left(one, direct):
    with Raw.to(one, direct=direct) as client:
        client.rows("BEGIN; LOCK t")
        client.sock.settimeout(5)
        assert client.sock.unwrap().recv(1) == b""
        assert one.sql("SELECT count(*) FROM t") == [(0,)]


def test_what_a_client_sent_before_its_goodbye_still_runs(one):
    with Raw.to(one) as client:
        client.send(raw.query("INSERT INTO t VALUES (5)"), messages.TERMINATE_MESSAGE)
        assert client.until_closed().startswith(b"C")
    assert one.sql("DELETE FROM t RETURNING n") == [(5,)]


def test_large_objects_work_through_function_calls(one, tmp_path):
    (tmp_path / "in").write_bytes(bytes(range(256)) * 1000)
    script = "\\lo_import in\n\\lo_export :LASTOID out\n"
    subprocess.run(
        ["psql", "-Xq", "-v", "ON_ERROR_STOP=1", one.dsn()], input=script, text=True, cwd=tmp_path, check=True
    )
    assert (tmp_path / "out").read_bytes() == (tmp_path / "in").read_bytes()


def test_logical_replication_streams_changes(local, server, tmp_path):
    p = local(role=server.create_role(options="REPLICATION"))
    p.sql("CREATE TABLE watched (n int)")
    receive = ["pg_recvlogical", "--dbname", p.dsn(), "--slot", "through_the_pooler"]
    subprocess.run([*receive, "--create-slot"], check=True)
    p.sql("INSERT INTO watched VALUES (42)")
    ((end,),) = server.sql("SELECT pg_current_wal_lsn()::text")
    subprocess.run(
        [*receive, "--start", "--endpos", end, "--file", tmp_path / "changes"], check=True, timeout=60
    )
    assert "INSERT: n[integer]:42" in (tmp_path / "changes").read_text()
    wait_for(lambda: not server.sql("SELECT 1 FROM pg_replication_slots WHERE active"))
    subprocess.run([*receive, "--drop-slot"], check=True)
