"""What managed databases do, each rebuilt with a real PostgreSQL and a small stand-in."""

import functools
import secrets
import socket
import subprocess
import warnings
from concurrent.futures import ThreadPoolExecutor

import psycopg
import pytest

from poolwarden.pki import certificates
from tests.harness.front import Front
from tests.harness.postgres import Role
from tests.harness.raw import Raw
from tests.harness.wait import fails, wait_for

WHERE = "SELECT host(inet_server_addr())"


def issue(folder, subject, *options):
    """The data of a TLS Secret."""
    key, certificate = folder / f"{secrets.token_hex(4)}.key", folder / f"{secrets.token_hex(4)}.crt"
    command = ["openssl", "req", "-x509", "-newkey", "ec", "-pkeyopt", "ec_paramgen_curve:P-256", "-nodes"]
    subprocess.run(
        [*command, "-subj", f"/CN={subject}", "-keyout", key, "-out", certificate, *options],
        check=True,
        capture_output=True,
    )
    return {"tls.crt": certificate.read_text(), "tls.key": key.read_text()}, [
        "-CA",
        certificate,
        "-CAkey",
        key,
    ]


def set_hba(server, line):
    rules = f"host all postgres all scram-sha-256\n{line}\n"
    (server.folder / "pg_hba.conf").write_text(rules)
    server.stop()
    server.start()


def resolves(name):
    try:
        return bool(socket.getaddrinfo(name, 5432))
    except socket.gaierror:
        return False


def test_a_client_certificate_opens_a_server_that_asks_for_one(local, own_postgres, tmp_path):
    server = own_postgres()
    role = server.create_role()
    server.configure(ssl_ca_file=server.ca)
    set_hba(server, "hostssl all all all scram-sha-256 clientcert=verify-full")
    signed, _ = issue(tmp_path, role.name, "-CA", server.ca, "-CAkey", server.ca.with_suffix(".key"))
    p = local(postgres=server, role=role, secrets={"signed": signed, "forged": issue(tmp_path, role.name)[0]})
    assert "requires a valid client certificate. Name a client certificate" in p.log()
    p.change({"database": {"tls": {"certificateSecret": {"name": "forged"}}}})
    wait_for(lambda: "unknown ca. Name a client certificate" in p.log())
    p.change({"database": {"tls": {"certificateSecret": {"name": "signed"}}}})
    assert p.sql("SELECT client_dn FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == [(f"/CN={role.name}",)]


def test_a_rotating_token_logs_in_to_the_server_while_clients_keep_their_password(local, own_postgres):
    server = own_postgres()
    set_hba(server, "hostssl all all all password")
    on_server = server.create_role(password=secrets.token_urlsafe(700))
    user = {"secret": {"name": "user"}, "serverPasswordSecret": {"name": "token", "key": "token"}}
    p = local(
        {"users": [user], "pooling": {"serverLifetime": 0}},
        postgres=server,
        role=Role(on_server.name, "for-clients"),
        secrets={"token": {"token": on_server.password}},
    )
    with p.connect() as client:
        assert fails(p.connect, password=on_server.password)
        p.secrets["token"] = {"token": server.set_password(on_server, secrets.token_urlsafe(700)).password}
        p.change({})
        assert client.execute("SELECT current_user").fetchone() == (on_server.name,)
    assert p.sql("SELECT 1")


def test_a_wrong_password_is_not_tried_for_each_client_and_the_right_one_is_tried_at_once(
    local, own_postgres
):
    server = own_postgres()
    role = server.create_role()
    p = local(postgres=server, role=role._replace(password="wrong"))
    with ThreadPoolExecutor(8) as threads:
        assert all(threads.map(lambda _: fails(p.sql, "SELECT 1"), range(60)))
    assert 1 <= server.log().count("password authentication failed") <= 3
    p.secrets["user"] = p.role = role
    assert p.change({}).sql("SELECT 1")


def test_a_name_that_ends_in_a_dot_and_a_ca_of_serial_0_verify_as_cloud_sqls_do(
    local, own_postgres, ns, tmp_path
):
    server = own_postgres()
    host, stranger = ns.point_dns("db", server.host), ns.point_dns("other", server.host)
    authority, signed_by = issue(tmp_path, "Shared CA", "-set_serial", "0")
    leaf = ["-addext", "basicConstraints=CA:FALSE", "-addext", f"subjectAltName=DNS:{host}."]
    issued, _ = issue(tmp_path, "project:instance", *signed_by, *leaf)
    for ending in ("crt", "key"):
        (server.folder / f"server.{ending}").write_text(issued[f"tls.{ending}"])
    server.stop()
    server.start()
    with warnings.catch_warnings(action="error"):
        assert certificates.read_certificates(authority["tls.crt"].encode()) == authority["tls.crt"]
    tls = {"mode": "verify-full", "caSecret": {"name": "shared", "key": "tls.crt"}}
    p = local({"database": {"host": host, "tls": tls}}, postgres=server, secrets={"shared": authority})
    assert p.sql("SELECT 1")
    assert p.change({"database": {"host": f"{host}."}}).sql("SELECT 1")
    with pytest.raises(psycopg.OperationalError, match=f"is for '{host}.', and not for {stranger}"):
        p.change({"database": {"host": stranger}}).sql("SELECT 1")


def test_the_hosts_name_is_sent_in_every_tls_mode_and_a_strict_proxy_is_no_obstacle(local, own_postgres, ns):
    server = own_postgres(names=[ns.dns_name("db")])
    host = ns.point_dns("db", server.host)
    with Front(server, is_strict=True) as front:
        p = local({"database": {"host": host, "port": front.port}}, postgres=server)
        for mode in ("allow", "prefer", "require", "verify-ca", "verify-full"):
            tls = {"mode": mode, "caSecret": {"name": "ca"} if mode.startswith("verify") else None}
            front.names.clear()
            assert p.change({"database": {"tls": tls}, "pooling": {"serverLifetime": 0}}).sql("SELECT 1")
            assert front.names == {host}


def test_a_proxy_that_accepts_for_a_dead_server_is_named_as_that(local, server):
    with Front(server) as front:
        front.is_up = False
        p = local({"database": {"port": front.port}})
        with pytest.raises(psycopg.OperationalError, match="accepts a TCP connection, but no server answers"):
            p.sql("SELECT 1")


def test_a_server_may_sleep_and_the_first_client_waits_for_it(local, own_postgres):
    server = own_postgres()

    def connected():
        return server.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = %s", [p.role.name])[0][0]

    with Front(server) as front, ThreadPoolExecutor() as threads:
        p = local(
            {"database": {"port": front.port, "sleepAfter": 1}, "pooling": {"minPoolSize": 2}},
            postgres=server,
        )
        with Raw.to(p) as idle:
            assert idle.rows("SELECT pg_sleep(2)")
            assert "sleep" not in p.log().rpartition("waking")[2]
            wait_for(lambda: not connected())
            front.is_up, before = False, front.accepted
            with pytest.raises(AssertionError):
                wait_for(lambda: front.accepted > before, 3)
            first, newcomer = (
                threads.submit(idle.value, "SELECT 1"),
                threads.submit(p.sql, "SELECT 2", dbname="template1"),
            )
            wait_for(lambda: front.accepted > before + 10)
            front.is_up = True
            assert (first.result(), newcomer.result()) == ("1", [(2,)])


def reaches(p, address):
    """Whether a connection that the pooler opens now goes there. Options that cannot be replayed force a new one."""
    return p.sql(WHERE, options=f"-e -c a.b={secrets.token_hex(4)}") == [(address,)]


def test_a_name_that_rotates_over_readers_replaces_no_connection(local, own_postgres, ns):
    primary = own_postgres(names=[ns.dns_name("db")])
    role = primary.create_role()
    one, two = primary.standby(), primary.standby()
    p = local(
        {"database": {"host": ns.point_dns("db", one.host)}}, postgres=primary, role=role, dbname="template1"
    )
    with Raw.to(p) as client:
        pid = client.value("SELECT pg_backend_pid()")
        for reader in (two, one):
            ns.point_dns("db", reader.host)
            wait_for(functools.partial(reaches, p, reader.host), interval=0.3)
            assert client.value("SELECT pg_backend_pid()") == pid


def test_a_writer_is_replaced_only_by_another_server_and_outlives_its_name(local, own_postgres, ns):
    first = own_postgres(names=[ns.dns_name("db")])
    p = local({"database": {"host": ns.point_dns("db", first.host)}}, postgres=first)
    second = first.standby()
    second.promote()
    # The same server under a second address, which the standby no longer needs.
    spare = first.standby()
    spare.stop()
    first.configure(listen_addresses=f"{first.host},{spare.host}")
    first.stop()
    first.start()
    wait_for(lambda: first.sql("SELECT 1 FROM pg_stat_activity WHERE application_name ~ '^poolw'"))
    with Raw.to(p) as client:
        pid = client.value("SELECT pg_backend_pid()")
        ns.point_dns("db", spare.host)
        wait_for(lambda: reaches(p, spare.host), interval=0.3)
        assert client.value("SELECT pg_backend_pid()") == pid
        ns.point_dns("db", second.host)
        wait_for(lambda: client.value(WHERE) == second.host)
        ns.delete("Service", "db")
        wait_for(lambda: not resolves(ns.dns_name("db")))
        with pytest.raises(AssertionError):
            wait_for(lambda: fails(reaches, p, second.host), 2, interval=0.5)
        assert client.value(WHERE) == second.host
