from datetime import timedelta

from cryptography import x509
from cryptography.x509.verification import PolicyBuilder, Store

from poolwarden.pki import certificates
from tests.planning import NOW


def verify(leaf, bundle, at):
    store = Store(x509.load_pem_x509_certificates(bundle.encode()))
    verifier = PolicyBuilder().store(store).time(at).build_server_verifier(x509.DNSName("orders.shop.svc"))
    return verifier.verify(x509.load_pem_x509_certificate(leaf.certificate.encode()), [])


def test_over_25_years_a_client_whose_ca_file_is_5_months_old_always_verifies():
    authority, leaf, bundles, leaves = "", None, [], set()
    for day in range(0, 25 * 365, 15):
        now = NOW + timedelta(days=day)
        authority = certificates.renew_authority(authority, title="test", now=now)
        leaf = certificates.renew_server(
            leaf, authority, common_name="a:b", names=["orders.shop.svc"], now=now
        )
        bundles.append(certificates.trust_bundle(authority))
        leaves.add(leaf)
        assert verify(leaf, bundles[-11:][0], now + timedelta(days=15))
    assert {bundle.count("BEGIN CERTIFICATE") for bundle in bundles} == {1, 2}
    assert "PRIVATE" not in "".join(bundles)
    assert len(leaves) < len(bundles) / 3


def test_a_new_name_gets_a_new_certificate():
    authority = certificates.renew_authority("", title="test", now=NOW)
    first = certificates.renew_server(None, authority, common_name="a", names=["a", "::1"], now=NOW)
    assert certificates.renew_server(first, authority, common_name="a", names=["::1", "a"], now=NOW) is first
    assert certificates.renew_server(first, authority, common_name="a", names=["a", "b"], now=NOW) != first


def test_a_ca_file_with_comments_and_windows_line_ends_reads_like_a_clean_one():
    clean = certificates.trust_bundle(certificates.renew_authority("", title="test", now=NOW))
    assert certificates.read_certificates(f"\ufeff# Root\n{clean}\n".replace("\n", "\r\n").encode()) == clean
