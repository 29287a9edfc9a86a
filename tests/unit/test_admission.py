"""Who may log in by which method, and what happens when a token cannot be reviewed."""

import asyncio
import itertools
import socket

import pytest
from msgspec.structs import replace

from poolwarden.contract.bundle import Login, LoginKind
from poolwarden.contract.names import DIRECT_PORT, PROXY_PORT
from poolwarden.engine.config import prepare
from poolwarden.engine.login.admission import Claim, LoginMethod, choose_method
from poolwarden.engine.login.tokens import Tokens
from poolwarden.plan.wanted import plan
from poolwarden.protocol import errors
from tests.planning import observed

BUNDLE = plan(observed()).config.bundle
TOKEN = b"header.secret-claims.signature"


def with_identity(**changes):
    return replace(BUNDLE, identity=replace(BUNDLE.identity, **changes))


def test_no_combination_lets_a_password_open_an_identity_role_or_a_token_travel_in_the_clear():
    claims = [None, Claim("web", "app"), Claim("web", "other"), Claim("removed", "app")]
    both, found = (False, True), set()
    for kind, port, is_encrypted, claim, token_login, require_tls in itertools.product(
        [None, *LoginKind], (DIRECT_PORT, PROXY_PORT), both, claims, both, both
    ):
        bundle = replace(
            with_identity(accounts={"web": "app"}, token_login=token_login), require_tls=require_tls
        )
        login = kind and Login("app", b"x", "app", kind)
        try:
            method = choose_method("app", login, bundle, port=port, is_encrypted=is_encrypted, claim=claim)
        except errors.Refused:
            continue
        found.add(method)
        assert is_encrypted or not require_tls
        assert (method is LoginMethod.CERTIFICATE) == (claim is not None) == (claim == Claim("web", "app"))
        if method is LoginMethod.PASSWORD:
            assert kind in (None, LoginKind.USER)
        if method is LoginMethod.TOKEN:
            assert (kind, port, is_encrypted, token_login) == (LoginKind.IDENTITY, DIRECT_PORT, True, True)
    assert found == set(LoginMethod)


def test_a_rejected_revision_still_removes_an_account_but_adds_none():
    config = prepare(with_identity(accounts={"kept": "a", "removed": "a", "moved": "a"}))
    rejected = with_identity(accounts={"kept": "a", "moved": "b", "added": "a"})
    assert config.with_access_of(rejected).bundle.identity.accounts == {"kept": "a"}


def refusal_of(password, **identity):
    config = prepare(with_identity(**identity))
    with pytest.raises(errors.Refused) as raised:
        asyncio.run(Tokens(lambda: config).review(password, "127.0.0.1"))
    return raised.value


def test_a_client_is_told_to_try_later_while_the_identity_api_is_down_or_off():
    with socket.socket() as closed:
        closed.bind(("127.0.0.1", 0))
        url = f"https://127.0.0.1:{closed.getsockname()[1]}"
        down = refusal_of(TOKEN, api_url=url, api_ca=BUNDLE.identity.client_ca)
    off = refusal_of(TOKEN, api_url=None)
    assert (down.sqlstate, off.sqlstate) == (errors.TRY_LATER, errors.TRY_LATER)
    assert "does not answer" in str(down)
    assert "identity.enabled" in str(off)
    assert "secret" not in f"{down} {off}"


@pytest.mark.parametrize("password", [b"hunter2", b"a.b.c\r\nHost: other", b""])
def test_a_password_that_is_no_token_is_refused_without_a_review(password):
    assert refusal_of(password, api_url=None).sqlstate == errors.BAD_PASSWORD
