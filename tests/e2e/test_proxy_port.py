"""Port 3307 as a part of a pooler."""

import contextlib
import json
import socket

import psycopg
import pytest

from poolwarden.contract.names import PROXY_PORT, SNAPSHOT_PORT
from poolwarden.engine.login.tokens import REMEMBER_SECONDS
from poolwarden.plan.keys import CLIENT_CA
from tests.harness import connector, identity, kube
from tests.harness.prometheus import Scrape
from tests.harness.wait import wait_for

MAX_CLIENTS = 12
SNAPSHOT = f"""
import urllib.request
print(urllib.request.urlopen("http://127.0.0.1:{SNAPSHOT_PORT}/snapshot?activity=1").read().decode())
"""


@pytest.fixture(scope="module")
def web(module_ns, postgres):
    return identity.mapped_role(module_ns, postgres, "web")


@pytest.fixture(scope="module")
def orders(module_pooler, web):
    pooling = {"maxClientConnections": MAX_CLIENTS}
    return module_pooler({"pooling": pooling, "identity": {"roles": [web[1]], "tokenLogin": True}})


def through(pooler, port):
    return pooler.connect(host="127.0.0.1", port=port, sslmode="disable")


def is_refused(connect):
    try:
        connect().close()
    except psycopg.OperationalError as error:
        return str(error)
    return ""


def test_diagnosis_shows_the_real_address_of_a_client_on_3307(orders):
    pod = orders.pods()[0]
    with socket.create_connection((pod["status"]["podIP"], PROXY_PORT)) as sock:
        own_address = sock.getsockname()[0]
    with connector.tunnel(orders, pod["status"]["podIP"]) as port, through(orders, port) as connection:
        connection.execute("BEGIN")
        command = "exec", "-n", orders.ns.name, pod["metadata"]["name"], "--", "python", "-c", SNAPSHOT
        links = json.loads(kube.kubectl(*command))["links"]
    assert [
        link["address"].rpartition(":")[0].strip("[]") for link in links if link["user"] == orders.role.name
    ] == [own_address]


def test_clients_on_3307_count_toward_the_limit_of_6432(orders):
    with connector.tunnel(orders) as port, contextlib.ExitStack() as clients:

        def fill():
            for _ in range(2 * MAX_CLIENTS):
                clients.enter_context(through(orders, port))

        with pytest.raises(psycopg.OperationalError, match="maxClientConnections"):
            fill()
        assert "maxClientConnections" in is_refused(orders.connect)
    (pod,) = orders.pods()
    wait_for(lambda: Scrape(pod).value("poolwarden_client_connections", port=str(PROXY_PORT)) == 0)
    assert not is_refused(orders.connect)


def test_a_new_client_authority_ends_old_certificates_but_not_open_connections(orders):
    with connector.tunnel(orders) as port, through(orders, port) as connection:
        orders.ns.patch("Secret", "orders-pooler-keys", {"data": {CLIENT_CA: None}})
        wait_for(lambda: is_refused(lambda: through(orders, port)))
        assert connection.execute("SELECT 1").fetchone() == (1,)
    with connector.tunnel(orders) as port:
        through(orders, port).close()


def test_revoked_rbac_stops_certificates_at_once_and_token_logins_soon(orders, web):
    api = identity.Api(orders, identity.token(orders.ns, "web"))
    orders.connect(web[0], password=api.bearer).close()
    orders.ns.delete("RoleBinding", f"{orders.ns}-web")
    wait_for(lambda: api.ask_for_certificate().status == 403, 5)
    wait_for(
        lambda: "lacks the verb" in is_refused(lambda: orders.connect(web[0], password=api.bearer)),
        REMEMBER_SECONDS + 5,
        interval=1,
    )


def test_a_client_without_tls_is_sent_to_6432(orders):
    with pytest.raises(psycopg.OperationalError, match="Connect directly on port 6432"):
        orders.connect(host=connector.proxy_host(orders), port=PROXY_PORT, sslmode="disable")
