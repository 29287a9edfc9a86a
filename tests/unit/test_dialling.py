"""Passwords that are refused, addresses that come and go, and the names in a certificate."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from poolwarden.contract.message import Server
from poolwarden.engine.server import names
from poolwarden.engine.server.addresses import STALE_AFTER, Addresses
from poolwarden.engine.server.backoff import Backoff
from poolwarden.protocol.errors import BAD_PASSWORD, Refused

REFUSAL = Refused(BAD_PASSWORD, "no")


def attempts(backoff, secrets, times):
    """When a server that refuses every password hears one."""
    heard = []
    for now in times:
        for secret in secrets:
            if backoff.begin("app", secret, now) is None:
                backoff.refused("app", secret, REFUSAL, began=now, now=now)
                heard.append(now)
    return heard


def test_a_wrong_password_is_tried_less_and_less_often_but_for_ever():
    assert attempts(Backoff(), [b"a"], range(1900)) == [0, 5, 15, 35, 75, 155, 315, 635, 1235, 1835]


@given(st.lists(st.floats(0, 3600), max_size=200).map(sorted))
def test_two_wrong_passwords_do_not_free_each_other(times):
    assert len(attempts(Backoff(), [b"old", b"new"], times)) <= 2 * 12 + 1


def test_a_new_password_goes_at_once_and_so_does_a_refused_one_when_the_old_stops_working():
    backoff = Backoff()
    attempts(backoff, [b"new"], range(100))
    assert backoff.is_waiting("app", b"new", 100)
    assert attempts(backoff, [b"old"], [100]) == [100]
    assert backoff.begin("app", b"new", 100) is None


def test_logins_that_fail_together_count_once():
    backoff = Backoff()
    for _ in range(4):
        backoff.refused("app", b"a", REFUSAL, began=0, now=1)
    assert not backoff.is_waiting("app", b"a", 6)


async def test_an_address_that_has_failed_goes_last_and_one_that_stays_away_is_given_up():
    stale = []
    addresses = Addresses(Server("db", 5432), lambda: None, stale.append)
    addresses.take(["fd00::1", "10.0.0.1"], 0)
    addresses.failed(["fd00::1"])
    assert await addresses.get() == ["10.0.0.1", "fd00::1"]
    addresses.take(["10.0.0.1"], STALE_AFTER)
    assert stale == []
    addresses.take(["10.0.0.1"], STALE_AFTER + 1)
    assert stale == ["fd00::1"]


@pytest.mark.parametrize(
    ("name", "host", "matches"),
    [
        ("db.example.com.", "db.example.com", True),
        ("DB.example.com", "db.example.com.", True),
        ("*.example.com", "db.example.com", True),
        ("*.example.com", "a.db.example.com", False),
        ("*.example.com", "example.com", False),
        ("*.", "db", False),
        ("d*.example.com", "db.example.com", False),
        ("db.example.com..", "db.example.com", False),
        ("db.example.com\0.evil.test", "db.example.com", False),
        ("\u212a.example.com", "k.example.com", False),
        ("FD00:0:0:0:0:0:0:1", "fd00::1", True),
        ("*.0.0.1", "10.0.0.1", False),
    ],
)
def test_a_name_in_a_certificate(name, host, matches):
    assert names.is_for(name, host) == matches


def test_the_common_name_counts_only_where_no_other_name_could():
    certificate = {"subject": ((("commonName", "cn"),),), "subjectAltName": (("DNS", "a"), ("email", "b"))}
    assert (names.names_of(certificate, "cn"), names.names_of(certificate, "10.0.0.1")) == (
        ["a"],
        ["a", "cn"],
    )
