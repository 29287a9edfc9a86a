"""Passwords on both sides, and who is kept out."""

import contextlib
import random
import resource
import socket
import struct
import subprocess
import time

import psycopg
import pytest

from poolwarden.engine.login.listener import MAX_HANDSHAKES
from poolwarden.protocol import errors, startup
from tests.harness import raw
from tests.harness.command import poolwarden
from tests.harness.postgres import Role
from tests.harness.raw import Raw
from tests.harness.wait import fails, wait_for


@pytest.fixture(scope="module")
def shared(module_local):
    return module_local()


def with_hba(server, *lines):
    path = server.folder / "pg_hba.conf"
    path.write_text("".join(f"{line}\n" for line in lines) + path.read_text())
    server.sql("SELECT pg_reload_conf()")


def stored(server, role):
    return server.sql("SELECT rolpassword FROM pg_authid WHERE rolname = %s", [role.name])[0][0]


def md5_role(server):
    role = server.create_role()
    server.sql(f"SET password_encryption = md5; ALTER ROLE {role.name} PASSWORD '{role.password}'")
    with_hba(server, f"host all {role.name} all md5")
    return role


def whoami(p, role, **options):
    return p.sql("SELECT session_user", user=role, **options) == [(role.name,)]


@pytest.mark.parametrize("negotiation", ["postgres", "direct"])
def test_channel_binding_works_with_both_ways_of_starting_tls(shared, negotiation):
    assert whoami(shared, shared.role, channel_binding="require", sslnegotiation=negotiation)


def test_a_server_that_asks_for_md5_or_for_a_clear_password_over_tls_gets_it(local, server):
    hashed, clear = md5_role(server), server.create_role()
    with_hba(server, f"hostssl all {clear.name} all password")
    for role in (hashed, clear):
        assert whoami(local(role=role), role)


def test_a_clear_password_is_not_sent_where_tls_was_preferred_and_refused(local, own_postgres):
    plain = own_postgres(tls=False)
    role = plain.create_role()
    with_hba(plain, f"host all {role.name} all password")
    p = local({"database": {"tls": {"mode": "prefer"}}}, postgres=plain, role=role)
    with pytest.raises(psycopg.OperationalError, match="asks for a clear password"):
        p.connect()
    assert whoami(p.change({"database": {"tls": {"mode": "disable"}}}), role)


def test_a_secret_may_hold_the_stored_form_of_a_password(local, server):
    roles = {"verifier": server.create_role(), "hash": md5_role(server)}
    secrets = {name: Role(role.name, stored(server, role)) for name, role in roles.items()}
    p = local({"users": [{"secret": {"name": name}} for name in ("user", *roles)]}, secrets=secrets)
    for name, role in roles.items():
        assert whoami(p, role)
        assert fails(p.connect, Role(role.name, "wrong"))
        assert name == "hash" or fails(p.connect, secrets[name])


def test_auth_query_admits_scram_and_md5_roles_of_any_name(local, server):
    lookup = server.create_role("poolwarden_lookup")
    subprocess.run(["psql", "-q", server.url()], input=poolwarden("sql").stdout, text=True, check=True)
    p = local({"users": None, "authQuery": {"secret": {"name": "lookup"}}}, secrets={"lookup": lookup})
    for role in (
        md5_role(server),
        server.create_role("o'; DROP ROLE x; --ß\\"),
        server.create_role("pgbouncer"),
    ):
        assert whoami(p, role)
        assert fails(p.connect, Role(role.name, "wrong"))
    with Raw(p.host, p.port) as client:
        client.send(startup.packet("not\udcfftext", p.dbname))
        with pytest.raises(errors.Refused, match="password authentication failed"):
            client.log_in("any")


def test_any_name_serves_as_a_database_or_an_alias(local, server):
    names = [server.create_database(name) for name in ("pgbouncer", "poolwarden.probe", "é" * 31 + "x")]
    p = local({"databases": [{"name": "my shop; ü", "database": "pgbouncer"}]})
    for asked, name in [
        *zip(names, names, strict=True),
        ("my shop; ü", "pgbouncer"),
        (names[2] + "cut", names[2]),
    ]:
        assert p.sql("SELECT current_database()", dbname=asked) == [(name,)]


@pytest.mark.parametrize(
    ("change", "refusal"),
    [
        ("ALTER ROLE {role} NOLOGIN", "is not permitted to log in"),
        ("ALTER ROLE {role} VALID UNTIL '2001-01-01'", "password authentication failed"),
        ("REVOKE CONNECT ON DATABASE {database} FROM PUBLIC, {role}", "permission denied for database"),
        ("ALTER DATABASE {database} ALLOW_CONNECTIONS false", "not currently accepting connections"),
    ],
)
def test_a_role_that_the_server_would_keep_out_stops_logging_in_through_a_warm_pool(
    local, server, change, refusal
):
    p = local()
    with p.connect() as connected:
        connected.execute("SELECT 1")
        server.sql(change.format(role=p.role.name, database=p.dbname))
        wait_for(lambda: fails(p.sql, "SELECT 1"), 10)
        with pytest.raises(psycopg.OperationalError, match=refusal):
            p.connect()
        assert connected.execute("SELECT 1").fetchone() == (1,)


def test_a_login_does_not_wait_for_a_full_pool_however_long_it_has_been_full(local):
    p = local({"pooling": {"maxPoolSize": 1}})
    with p.connect(autocommit=False, application_name="first") as holder:
        holder.execute("SELECT 1")
        began = time.monotonic()
        while time.monotonic() < began + 8:
            with p.connect(application_name=f"at {time.monotonic()}", connect_timeout=5) as other:
                assert other.info.parameter_status("application_name").startswith("at ")
            time.sleep(0.2)


@pytest.mark.parametrize(
    "options",
    [
        "-c work_mem=much",
        "-c no_such=1",
        "-c log_statement=all",
        "-c shared_buffers=1",
        "-Z",
        "-c role=nobody",
    ],
)
def test_a_bad_startup_parameter_fails_the_login_as_it_does_directly(shared, options):
    def refusal(direct):
        with pytest.raises(errors.Refused) as raised:
            Raw.to(shared, direct=direct, options=options)
        return raised.value.sqlstate, str(raised.value)

    assert refusal(direct=False) == refusal(direct=False) == refusal(direct=True)


@pytest.mark.parametrize(
    ("options", "name", "value"),
    [("-c ignore_system_indexes=on", "ignore_system_indexes", "on"), ("-S 5000", "work_mem", "5000kB")],
)
def test_a_parameter_that_works_only_at_startup_works(shared, options, name, value):
    assert shared.sql(f"SHOW {name}", options=options) == [(value,)]
    assert shared.sql(f"SHOW {name}") != [(value,)]


def test_startup_parameters_work_where_set_config_is_forbidden(local, server):
    p = local()
    server.sql("REVOKE EXECUTE ON FUNCTION set_config(text, text, bool) FROM PUBLIC", dbname=p.dbname)
    assert p.sql("SHOW work_mem", options="-c work_mem=5MB") == [("5MB",)]


@pytest.mark.parametrize(
    ("packet", "cause"),
    [
        (startup.SSL_REQUEST * 6, "too many requests"),
        (struct.pack("!II", 2**31, startup.PROTOCOL_3), "bad length"),
        (b"GET / HTTP/1.1\r\n\r\n", "version 3"),
        (startup.packet("a", "b", ((b"user", b"c"),)), "repeats the user"),
        (startup.packet("a", "b") + b"p" + struct.pack("!I", 2**30), "bad length"),
        (startup.packet("a", "b") + raw.query("SELECT 1"), "expected a password"),
    ],
)
def test_a_bad_packet_before_the_login_is_told_why(shared, packet, cause):
    with Raw(shared.host, shared.port) as client:
        client.send(packet)
        assert cause.encode() in client.until_closed()


def test_plain_text_behind_an_ssl_request_is_not_taken_as_encrypted(shared):
    with Raw(shared.host, shared.port, tls=False) as client:
        client.send(startup.SSL_REQUEST + startup.packet(shared.role.name, shared.dbname))
        assert b"unencrypted data after SSL request" in client.until_closed()


def test_a_login_may_come_byte_by_byte_and_no_session_is_offered_for_resumption(shared):
    with Raw(shared.host, shared.port) as client:
        for byte in startup.packet(shared.role.name, shared.dbname):
            client.send(bytes([byte]))
        client.log_in(shared.role.password)
        assert not client.sock.session.has_ticket


def test_garbage_leaves_the_engine_serving_and_forges_no_log_line(shared):
    dice, packet = random.Random(6432), startup.packet("x\nforged\udcff", "d")
    for _ in range(300):
        with socket.create_connection((shared.host, shared.port)) as sock:
            start = dice.choice([b"", b"\x16\x03\x01", startup.SSL_REQUEST, packet[:8], packet])
            sock.sendall(start + dice.randbytes(dice.randrange(40)))
    assert fails(shared.connect, Role("x\nforged", "hunter2"))
    assert whoami(shared, shared.role)
    assert "\nforged" not in shared.log()
    assert "hunter2" not in shared.log()


def test_only_so_many_handshakes_are_under_way_and_the_next_waits(local):
    p = local()
    _, most_files = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (most_files, most_files))
    with contextlib.ExitStack() as stack:
        stalled = [
            stack.enter_context(socket.create_connection((p.host, p.port))) for _ in range(MAX_HANDSHAKES)
        ]
        late = stack.enter_context(socket.create_connection((p.host, p.port), 1))
        late.sendall(startup.SSL_REQUEST)
        with pytest.raises(TimeoutError):
            late.recv(1)
        stalled[0].close()
        late.settimeout(30)
        assert late.recv(1) == b"S"
