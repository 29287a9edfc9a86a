"""Status tells the truth about the database, and Ready means that a query will work."""

import pytest

from tests.harness import kube, tls
from tests.harness.network import endpoint
from tests.harness.wait import fails, wait_for


def test_each_failed_step_is_named_and_no_pod_restarts(pooler, ns, own_postgres):
    server, plain = own_postgres(), own_postgres(tls=False)
    p = pooler({"pooling": {"queryWaitTimeout": 3}}, postgres=server)
    born, good = p.incarnations(), p.get()["spec"]["database"]
    ns.secret("other-authority", **{"ca.crt": tls.issue("other")["ca.crt"]})
    for database, reason, cause in [
        ({"host": ns.dns_name("nothing")}, "DNSFailed", "DNS has no address"),
        ({"port": 1}, "TCPFailed", "refused"),
        ({"host": plain.host, "port": plain.port}, "TLSUnavailable", "spec.database.tls.mode"),
        ({"host": ns.point_dns("unlisted", server.host)}, "CertificateNameMismatch", "verify-ca"),
        (
            {"tls": {"caSecret": {"name": "other-authority"}}},
            "CertificateUntrusted",
            "the CA in the caSecret",
        ),
        ({"tls": {"caSecret": None}}, "CertificateUntrusted", "a system root"),
        ({"name": "absent"}, "DatabaseNotFound", "spec.database.name"),
    ]:
        p.patch({"database": good | database})
        assert cause in p.wait_condition("DatabaseReachable", False, reason)["message"]
        p.wait_condition("Ready", False, reason)
        if "host" in database:
            assert p.sql("SELECT 1"), "a mistyped host must not stop traffic"
    assert p.change({"database": good}).sql("SELECT 1")

    server.stop()
    p.wait_condition("Ready", False, "TCPFailed")
    assert fails(p.sql, "SELECT 1")
    server.start()
    assert p.wait_ready().sql("SELECT 1")
    assert p.incarnations() == born
    assert {"TCPFailed", "DNSFailed"} <= {
        event["reason"] for event in ns.list("Event", fields="type=Warning")
    }


def test_the_old_server_keeps_its_tls_when_one_edit_changes_host_and_mode(pooler):
    p = pooler({"pooling": {"serverLifetime": 0}})
    p.patch({"database": {"port": 1, "tls": {"mode": "disable"}}})
    p.wait_condition("DatabaseReachable", False, "TCPFailed")
    message = p.wait_condition("ConfigApplied", False, "SwitchingOver")["message"]
    assert f"stays on {endpoint(p.postgres.host, p.postgres.port)}, with tls.mode verify-full" in message

    p.patch({"scaling": {"minReplicas": 2}})
    wait_for(lambda: p.status()["readyReplicas"] == 2, 60)
    for address in p.addresses():
        assert p.sql("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()", host=address) == [(True,)]


def test_a_role_that_is_itself_read_only_does_not_make_the_server_so(pooler):
    p = pooler()
    reader = p.postgres.create_role()
    p.postgres.sql(f"ALTER ROLE {reader.name} SET default_transaction_read_only = on")
    p.ns.secret("reader", username=reader.name, password=reader.password)
    p.change({"users": [{"secret": {"name": "reader"}}]})
    assert "read-only" not in p.condition("DatabaseReachable")["message"]


def test_a_wrong_password_from_the_start_is_named_and_heals(pooler, ns):
    ns.secret("typo", username="nobody", password="wrong")
    p = pooler({"users": [{"secret": {"name": "typo"}}]}, wait=False)
    assert "Secret typo" in p.wait_condition("DatabaseReachable", False, "PasswordRefused")["message"]
    wait_for(lambda: p.status()["readyReplicas"] == 1)
    born = p.incarnations()
    ns.secret("typo", username=p.role.name, password=p.role.password)
    assert p.wait_ready().sql("SELECT 1")
    assert p.incarnations() == born


@pytest.mark.timeout(600)
@pytest.mark.parametrize("times", [4, pytest.param(20, marks=pytest.mark.long)])
def test_a_query_straight_after_kubectl_wait_works_every_time(pooler, ns, times):
    for n in range(times):
        p = pooler(name=f"fresh-{n}", wait=False)
        kube.kubectl("wait", "--for=condition=Ready", f"cpool/{p.name}", "-n", ns.name, "--timeout=60s")
        assert p.sql("SELECT 1") == [(1,)]
        p.delete()
        ns.delete("Deployment", f"{p.name}-pooler")
