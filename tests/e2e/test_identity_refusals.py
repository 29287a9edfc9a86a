"""Who gets a certificate, and what a certificate or a token opens."""

import gzip
import json
import socket
import ssl
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta

import psycopg
import pytest

from poolwarden.contract.names import PROBE_USER, PROXY_PORT
from poolwarden.plan.keys import CLIENT_CA, secret_data
from tests.harness import connector, identity, operator
from tests.harness.identity import Api
from tests.harness.wait import wait_for


@pytest.fixture(scope="module")
def mapped(module_ns, postgres):
    return {account: identity.mapped_role(module_ns, postgres, account) for account in ("web", "batch")}


@pytest.fixture(scope="module")
def poolers(module_pooler, mapped):
    roles = [entry for _, entry in mapped.values()]
    both = (
        module_pooler({"identity": {"roles": roles, "tokenLogin": True}}, wait=False),
        module_pooler({"identity": {"roles": roles}}, name="other", wait=False),
    )
    return [each.wait_ready() for each in both]


@pytest.fixture
def orders(poolers):
    return poolers[0]


@pytest.fixture
def other(poolers):
    """The same mappings, with tokenLogin off."""
    return poolers[1]


@pytest.fixture
def web(mapped):
    return mapped["web"][0]


@pytest.fixture
def api(orders):
    return Api(orders, identity.token(orders.ns, "web"))


def user_on_3307(pooler, pem, user, **login):
    with connector.tunnel(pooler, pem=pem) as port:
        target = {"host": "127.0.0.1", "port": port, "sslmode": "disable", "password": ""} | login
        return pooler.sql("SELECT session_user", user=user, **target)[0][0]


def refused(message):
    return pytest.raises(psycopg.OperationalError, match=message)


def denial(response):
    return f"{response.status} {response.json()['error']['message']}"


def test_a_certificate_logs_in_as_its_role_and_no_other(orders, api, web, mapped):
    pem = api.certificate(login=True)
    assert user_on_3307(orders, pem, web) == web.name
    for user in (mapped["batch"][0].name, web.name.upper(), f"{web.name} ", orders.role.name, "postgres"):
        with refused("logs in as"):
            user_on_3307(orders, pem, user)


@pytest.mark.parametrize("login", [True, False])
def test_no_certificate_logs_in_as_the_poolers_own_probe(orders, api, login):
    with refused("logs in as" if login else "password authentication failed"):
        user_on_3307(orders, api.certificate(login=login), PROBE_USER, password="guess")


def test_a_certificate_without_a_login_opens_only_the_tunnel(orders, api, web):
    pem = api.certificate(login=False)
    assert user_on_3307(orders, pem, orders.role, password=orders.role.password) == orders.role.name
    with refused("no password supplied"):
        user_on_3307(orders, pem, orders.role)
    with refused("authentication failed"):
        user_on_3307(orders, pem, orders.role, password="wrong")
    with refused("automatic IAM login"):
        user_on_3307(orders, pem, web, password=web.password)


@pytest.mark.parametrize("kind", ["missing", "expired", "another pooler's"])
def test_a_bad_certificate_ends_in_a_tls_alert(orders, other, api, web, kind):
    earlier = datetime.now(UTC) - timedelta(minutes=66)
    pem = {
        "expired": connector.certificate(orders, account="web", role=web.name, now=earlier),
        "another pooler's": Api(other, api.bearer).certificate(login=True),
    }.get(kind)
    context = connector.client_context(identity.published(orders)["ca.crt"], pem)
    with (
        context.wrap_socket(socket.create_connection((connector.proxy_host(orders), PROXY_PORT), 10)) as sock,
        pytest.raises(ssl.SSLError, match="ALERT"),
    ):
        sock.recv(1)


@pytest.mark.parametrize("audiences", [["elsewhere"], []], ids=["another", "the API server's"])
def test_a_token_of_a_wrong_audience_is_refused(orders, api, web, audiences):
    token = identity.token(orders.ns, "web", audiences)
    stranger = Api(orders, token)
    for response in (
        stranger.settings(),
        stranger.ask_for_certificate(),
        api.ask_for_certificate(access_token=token),
    ):
        assert denial(response).startswith("401")
    with refused("audience poolwarden.dev"):
        orders.connect(web, password=token)


def test_an_account_without_the_role_binding_is_refused_and_learns_nothing(orders, api, web):
    identity.create_account(orders.ns, "unbound")
    stranger = Api(orders, identity.token(orders.ns, "unbound"))
    assert "Bind the ClusterRole poolwarden-connect" in denial(stranger.ask_for_certificate())
    with refused("lacks the verb connect"):
        orders.connect(web, password=stranger.bearer)
    assert stranger.settings().status == 403
    stranger.instance = api.instance = f"{api.instance}-absent"
    assert (stranger.settings().status, api.settings().status) == (403, 404)


def test_an_account_of_the_same_name_in_another_namespace_is_not_the_role(orders, web, ns):
    identity.create_account(ns, "web", connects_in=ns)
    namesake = Api(orders, identity.token(ns, "web"))
    assert "lacks the verb connect" in denial(namesake.ask_for_certificate())
    identity.create_account(ns, "web", connects_in=orders.ns)
    wait_for(lambda: namesake.certificate(login=False))
    assert "has no role" in denial(namesake.ask_for_certificate(access_token=namesake.bearer))
    with refused("has no role"):
        orders.connect(web, password=namesake.bearer)


def test_removing_a_mapping_stops_its_logins_though_another_account_shares_the_role(orders, mapped, api, web):
    roles = [entry for _, entry in mapped.values()]
    identity.create_account(orders.ns, "twin", connects_in=orders.ns)
    orders.patch({"identity": {"roles": [*roles, roles[0] | {"serviceAccount": "twin"}]}})
    orders.wait_ready()
    twin = Api(orders, identity.token(orders.ns, "twin"))
    pem = twin.certificate(login=True)
    assert user_on_3307(orders, pem, web) == web.name
    orders.connect(web, password=twin.bearer).close()

    orders.patch({"identity": {"roles": roles}})
    assert "has no role" in denial(twin.ask_for_certificate(access_token=twin.bearer))
    orders.wait_ready(timeout=20)
    with refused("no longer maps"):
        user_on_3307(orders, pem, web)
    with refused("no longer maps|has no role"):
        orders.connect(web, password=twin.bearer)
    assert user_on_3307(orders, api.certificate(login=True), web) == web.name


def test_a_token_is_only_its_own_roles_password(orders, api, mapped, web):
    with refused("logs in as"):
        orders.connect(mapped["batch"][0], password=api.bearer)
    with refused("authentication failed"):
        orders.connect(orders.role, password=api.bearer)


def test_a_roles_real_password_opens_no_port(poolers, web):
    for pooler in poolers:
        with refused("FATAL"):
            pooler.connect(web, host=pooler.pods()[0]["status"]["podIP"])


def test_a_token_is_refused_while_token_login_is_off(other, api, web):
    with refused(r"set spec\.identity\.tokenLogin"):
        other.connect(web, password=api.bearer)


def test_without_tls_other_users_follow_the_tls_mode_and_no_token_is_asked_for(orders, api, web):
    with refused("SSL required"):
        orders.connect(sslmode="disable")
    orders.patch({"tls": {"mode": "allow"}})
    assert orders.wait_ready().sql("SELECT 1", sslmode="disable") == [(1,)]
    with refused("needs TLS"):
        orders.connect(web, password=api.bearer, sslmode="disable")


@pytest.mark.parametrize("negotiation", ["postgres", "direct"])
@pytest.mark.parametrize("cancel", ["cancel", "cancel_safe"], ids=["plain", "encrypted"])
def test_other_users_log_in_beside_token_logins_and_can_cancel(orders, postgres, negotiation, cancel):
    running = "SELECT 1 FROM pg_stat_activity WHERE usename = %s AND wait_event = 'PgSleep'"
    with orders.connect(sslnegotiation=negotiation) as connection, ThreadPoolExecutor() as pool:
        sleeping = pool.submit(connection.execute, "SELECT pg_sleep(30)")
        wait_for(lambda: postgres.sql(running, [orders.role.name]))
        getattr(connection, cancel)()
        assert isinstance(sleeping.exception(), psycopg.errors.QueryCanceled)


def test_the_habits_of_the_go_and_java_clients_are_accepted(orders, api, web):
    settings = api.request("GET", f"{api.instance}/connectSettings?alt=json&prettyPrint=false").json()
    assert settings["backendType"] == "SECOND_GEN"
    key = connector.public_pem(connector.client_key()).replace("PUBLIC KEY", "RSA PUBLIC KEY")
    body = gzip.compress(json.dumps({"public_key": key, "access_token": api.bearer}).encode())
    path = f"{api.instance}:generateEphemeralCert?alt=json"
    answer = api.request("POST", path, {"Content-Encoding": "gzip"}, body=body).json()
    assert user_on_3307(orders, connector.with_key(answer["ephemeralCert"]["cert"]), web) == web.name


@pytest.mark.parametrize("body", [b"", b"[]", b'{"public_key": 1}', b'{"public_key": "x"}', b"\xff"])
def test_a_bad_request_for_a_certificate_is_a_400(api, body):
    assert api.request("POST", f"{api.instance}:generateEphemeralCert", body=body).status == 400


def test_every_replica_serves_the_api_under_one_authority(orders, api):
    for pod in operator.pods():
        assert Api(orders, api.bearer, host=pod["status"]["podIP"]).settings().status == 200


def test_a_strangers_secret_of_the_poolers_name_signs_nothing(ns, pooler, orders):
    ns.secret("orders-pooler-keys", **secret_data(orders.ns.get("Secret", "orders-pooler-keys")))
    pooler(wait=False)
    identity.create_account(ns, "web", connects_in=ns)
    api = Api(orders, identity.token(ns, "web"))
    api.instance = api.instance.replace(orders.ns.name, ns.name)
    wait_for(lambda: "has no Secret orders-pooler-keys of its own" in denial(api.ask_for_certificate()))


def test_no_pod_mounts_the_client_authoritys_key(orders):
    authority = secret_data(orders.ns.get("Secret", "orders-pooler-keys"))[CLIENT_CA]
    mounted = b"".join(secret_data(orders.ns.get("Secret", "orders-pooler")).values())
    assert authority.splitlines()[2] not in mounted
    assert "orders-pooler-keys" not in json.dumps(orders.pods())
