"""TLS toward clients, and its rotation under load."""

from datetime import UTC, datetime, timedelta

import psycopg
import pytest
from cryptography import x509
from cryptography.hazmat.primitives import serialization
from cryptography.hazmat.primitives.asymmetric import rsa

from poolwarden.pki import certificates
from poolwarden.plan.keys import SERVER_CA, as_secret_data, secret_data
from tests.harness import connector, tls
from tests.harness.load import Load
from tests.harness.wait import wait_for


@pytest.fixture(scope="module")
def shared(module_pooler):
    return module_pooler({"scaling": {"minReplicas": 2}})


def everywhere(p):
    return {tls.served(address) for address in p.addresses()}


def test_verify_full_works_on_each_name_of_the_service(shared):
    for name in ("orders", f"orders.{shared.ns}", shared.host, f"{shared.host}.cluster.local"):
        assert shared.sql("SELECT 1", host=name, hostaddr=shared.addresses()[0], sslmode="verify-full")


def test_tls_is_required_unless_the_spec_allows_plain_text(shared):
    with pytest.raises(psycopg.OperationalError, match="SSL required"):
        shared.connect(sslmode="disable")
    assert shared.change({"tls": {"mode": "allow"}}).sql("SELECT 1", sslmode="disable")
    shared.change({"tls": None})


def test_the_server_is_reached_over_tls(shared):
    assert shared.sql("SELECT ssl FROM pg_stat_ssl WHERE pid = pg_backend_pid()") == [(True,)]


def test_both_ports_share_one_pool(shared):
    shared.change({"pooling": {"maxPoolSize": 1}})
    pod, query = shared.addresses()[0], "SELECT pg_backend_pid()"
    with connector.tunnel(shared, pod) as port:
        assert shared.sql(query, host="127.0.0.1", port=port, sslmode="disable") == shared.sql(
            query, host=pod
        )
    shared.change({"pooling": None})


def test_the_poolers_ca_rolls_over_with_overlap(shared):
    def plant(authority):
        data = as_secret_data({SERVER_CA: authority.encode()})
        shared.ns.patch("Secret", "orders-pooler-keys", {"data": data})

    def stored():
        return secret_data(shared.ns.get("Secret", "orders-pooler-keys"))[SERVER_CA].decode()

    def verifies(ca):
        return all(shared.sql("SELECT 1", hostaddr=address, sslrootcert=ca) for address in shared.addresses())

    born, now = shared.incarnations(), datetime.now(UTC)
    old = certificates.renew_authority("", title="old", now=now - certificates.CA_LIFE + timedelta(days=100))
    plant(old)
    wait_for(lambda: certificates.trust_bundle(stored()).count("BEGIN") == 2)
    published = wait_for(
        lambda: (
            certificates.trust_bundle(old) in shared.ns.get("ConfigMap", "orders-ca")["data"]["ca.crt"]
            and shared.ca_file()
        )
    )
    wait_for(lambda: verifies(published))
    signed_by_old = wait_for(lambda: len(found := everywhere(shared)) == 1 and found)

    with Load(shared, dsn=shared.dsn(sslrootcert=published), short=2) as load:
        # As when the old CA has ended.
        plant(stored().removeprefix(old))
        wait_for(lambda: not everywhere(shared) & signed_by_old)
        load.advance()
    assert load.errors() == []
    assert verifies(published)
    assert shared.incarnations() == born


def weak_pair(host):
    key = rsa.generate_private_key(65537, 1024)
    now = datetime.now(UTC)
    authority = certificates.renew_authority("", title=host, now=now)
    subject = x509.Name([])
    form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8, serialization.NoEncryption()
    certificate = certificates.sign(
        authority, subject, key.public_key(), now=now, life=timedelta(1), extensions=[]
    )
    return {"tls.crt": certificate, "tls.key": key.private_bytes(*form)}


def test_a_users_certificate_rotates_live_and_a_bad_one_never_replaces_it(shared):
    first, second = tls.issue(shared.host), tls.issue(shared.host)
    shared.ns.secret("theirs", **first)
    born = shared.change({"tls": {"certificateSecret": {"name": "theirs"}}}).incarnations()
    assert everywhere(shared) == {first["tls.crt"]}
    assert shared.sql("SELECT 1")

    with Load(shared, dsn=shared.dsn(sslmode="require"), short=1, plain=2) as load:
        shared.ns.secret("theirs", **second)
        wait_for(lambda: everywhere(shared) == {second["tls.crt"]})

        shared.ns.secret("theirs", **second | {"tls.key": first["tls.key"]})
        assert (
            "does not belong"
            in shared.wait_condition("ConfigApplied", False, "CertificateInvalid")["message"]
        )
        assert everywhere(shared) == {second["tls.crt"]}

        # Only the pod's OpenSSL knows that this key is too short.
        shared.ns.secret("theirs", **weak_pair(shared.host))
        shared.wait_condition("ConfigApplied", False, "ConfigRejected")
        load.advance()
    assert load.errors() == []
    assert shared.incarnations() == born

    doomed = shared.pods()[0]["metadata"]["name"]
    shared.ns.delete("Pod", doomed, grace=0)
    wait_for(lambda: len(shared.pods()) == 2 and everywhere(shared) == {second["tls.crt"]}, 60)
    wait_for(
        lambda: (
            shared.status()["readyReplicas"] == 2
            and all(shared.sql("SELECT 1", host=a) for a in shared.addresses())
        )
    )
