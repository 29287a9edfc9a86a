"""The startup packet, SCRAM, and the choice of a login method, against generated input."""

import struct

import msgspec
import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolwarden.contract.bundle import Login, LoginKind
from poolwarden.contract.names import DIRECT_PORT, PROXY_PORT
from poolwarden.engine.login.admission import Claim, LoginMethod, choose_method
from poolwarden.plan.wanted import plan
from poolwarden.protocol import scram, startup
from poolwarden.protocol.errors import Refused
from poolwarden.protocol.messages import Malformed
from poolwarden.protocol.startup import HEADER, MAX_PACKET, PROTOCOL_3
from tests.planning import observed

BUNDLE = plan(observed()).config.bundle
text = st.binary(max_size=80).map(lambda raw: raw.replace(b"\0", b""))
names = st.sampled_from(["app", "APP", "app ", "plain", "lookup", "other"])


def parsed(*pairs):
    return startup.parse(PROTOCOL_3, b"".join(b"%b\0%b\0" % pair for pair in pairs) + b"\0")


@given(text.filter(bool), text)
def test_names_are_kept_byte_for_byte_up_to_postgresqls_length(user, database):
    found = parsed((b"database", database), (b"user", user))
    again = startup.parse(PROTOCOL_3, startup.packet(found.user, found.database)[HEADER:])
    assert (startup.from_name(again.user), startup.from_name(again.database)) == (
        user[:63],
        (database or user)[:63],
    )


@pytest.mark.parametrize(
    "body",
    [
        b"",
        b"\0",
        b"\0\0",
        b"user\0app",
        b"user\0app\0",
        b"user\0\0\0",
        b"user\0app\0\0\0",
        b"user\0a\0user\0b\0\0",
    ],
)
def test_a_malformed_packet_is_refused(body):
    with pytest.raises(Refused):
        startup.parse(PROTOCOL_3, body)


@pytest.mark.parametrize(
    ("options", "settings"),
    [
        (
            rb"-c a=1  -cB=2 --work-mem=3 -c d=x\ y\\",
            {b"a": b"1", b"b": b"2", b"work_mem": b"3", b"d": b"x y\\"},
        ),
        (b"-c search_path=", {b"search_path": b""}),
        (b"-c a=1 -S 5", None),
        (b"-c", None),
        (b"--a", None),
    ],
)
def test_options_become_settings_or_are_left_to_the_server_whole(options, settings):
    found = parsed((b"user", b"app"), (b"options", options))
    assert (found.settings, found.fixed) == (
        ({}, ((b"options", options),)) if settings is None else (settings, ())
    )


def test_a_parameter_of_its_own_wins_over_the_same_in_options():
    assert parsed((b"user", b"a"), (b"TimeZone", b"own"), (b"options", b"-c timezone=x")).settings == {
        b"timezone": b"own"
    }


@given(
    st.integers(0, 300) | st.integers(MAX_PACKET - 2, 2**32 - 1),
    st.sampled_from([PROTOCOL_3, PROTOCOL_3 + 2, startup.SSL_CODE, startup.CANCEL_CODE, 2 << 16]),
)
def test_no_header_asks_for_more_than_the_limit(size, code):
    try:
        _, rest = startup.read_header(struct.pack("!II", size, code))
    except Refused:
        return
    assert 0 <= rest == size - HEADER <= MAX_PACKET - HEADER
    assert code != 2 << 16


def exchange(*, password=b"secret", clients=b"cert", servers=b"cert", tamper=bytes):
    verifier = scram.verifier_of(scram.derive_keys(b"secret", b"salt", 2), b"salt", 2)
    server = scram.ServerExchange(verifier, servers)
    client = scram.ClientExchange(tamper(server.offer()).split(b"\0"), clients)
    keys = scram.derive_keys(password, *client.read_challenge(server.challenge(client.first())))
    if proven := server.verify(client.final(keys)):
        client.confirm(proven[1])
    return proven and proven[0] == keys


def test_scram_yields_the_clients_keys_for_the_right_password_only():
    assert exchange()
    assert exchange(clients=b"")
    assert exchange(servers=b"")
    assert not exchange(password=b"Secret")


def test_scram_notices_somebody_in_the_middle():
    with pytest.raises(Malformed, match="channel binding check failed"):
        exchange(clients=b"their cert")
    with pytest.raises(Malformed, match="negotiation error"):
        exchange(tamper=lambda offer: offer.replace(scram.PLUS + b"\0", b""))
    with pytest.raises(Malformed, match="signature is wrong"):
        scram.ClientExchange([scram.PLAIN], b"").confirm(b"")


@given(
    user=names,
    port=st.sampled_from([PROXY_PORT, DIRECT_PORT]),
    is_encrypted=st.booleans(),
    claim=st.none() | st.builds(Claim, st.sampled_from(["web", "gone"]), names),
    token_login=st.booleans(),
    require_tls=st.booleans(),
)
def test_no_method_skips_a_proof(user, port, is_encrypted, claim, token_login, require_tls):
    identity = msgspec.structs.replace(BUNDLE.identity, token_login=token_login, accounts={"web": "app"})
    bundle = msgspec.structs.replace(BUNDLE, identity=identity, require_tls=require_tls)
    kind = {"app": LoginKind.IDENTITY, "plain": LoginKind.USER, "lookup": LoginKind.LOOKUP}.get(user)
    login = kind and Login(user, b"x", "secret", kind)
    try:
        method = choose_method(user, login, bundle, port=port, is_encrypted=is_encrypted, claim=claim)
    except Refused:
        return
    assert is_encrypted or not require_tls
    assert {
        LoginMethod.CERTIFICATE: user == "app" and claim == ("web", "app"),
        LoginMethod.TOKEN: user == "app" and port == DIRECT_PORT and is_encrypted and token_login,
        LoginMethod.PASSWORD: user not in ("app", "lookup"),
    }[method]
