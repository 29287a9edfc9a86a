"""From the chart and images of release 0.1.0, whose pods run PgBouncer, to this checkout's."""

import contextlib
import os
from pathlib import Path

import pytest

from tests.harness import chart, connector, identity
from tests.harness.flood import Census, Flood
from tests.harness.load import Load
from tests.harness.wait import wait_for

CLIENTS = {"short": 1, "pinged": 2, "plain": 1, "asyncpg": 2}
OLD_CONTAINERS = [{"name": name, "resources": {"requests": {"cpu": "20m"}}} for name in ("pgbouncer", "gate")]


@pytest.fixture
def upgrade():
    """The release is installed until the test calls this."""
    current = chart.release_values()
    tags = {
        value: {"tag": os.environ[f"LAB_RELEASED_{name}_IMAGE"].partition(":")[2]}
        for value, name in (("image", "OPERATOR"), ("poolerImage", "POOLER"))
    }
    try:
        chart.upgrade(current | tags, Path(os.environ["LAB_STATE"], "release/charts/poolwarden"))
        yield lambda: chart.upgrade(current)
    finally:
        chart.upgrade(current)


def containers(p):
    return {container["name"] for pod in p.pods() for container in pod["spec"]["containers"]}


def stored(p):
    keys, published = p.ns.get("Secret", f"{p.name}-pooler-keys"), p.ns.get("ConfigMap", f"{p.name}-ca")
    return p.get()["metadata"]["uid"], keys["data"], published["data"]


def on_both_ports(stack, p):
    port = stack.enter_context(connector.tunnel(p))
    return [
        stack.enter_context(Load(p, dsn=dsn, **CLIENTS))
        for dsn in (p.dsn(connect_timeout=40), p.dsn(host="127.0.0.1", port=port, sslmode="disable"))
    ]


def logs_in_with(p, pem, role):
    with connector.tunnel(p, pem=pem) as port:
        return p.sql("SELECT 1", user=role, password="", host="127.0.0.1", port=port, sslmode="disable")


@pytest.mark.alone
@pytest.mark.timeout(600)
def test_an_upgrade_cuts_no_transaction_and_keeps_the_budget_and_all_that_was_stored(
    upgrade, pooler, ns, own_postgres
):
    server = own_postgres()
    role, mapping = identity.mapped_role(ns, server, "web")
    spec = {"identity": {"roles": [mapping]}, "budget": {"connections": 30}}
    plain = pooler(spec | {"database": {"vcpus": 8}}, postgres=server)
    templated = pooler(
        spec | {"podTemplate": {"spec": {"containers": OLD_CONTAINERS}}}, name="templated", postgres=server
    )
    both = plain, templated
    assert containers(plain) == containers(templated) == {"pgbouncer", "gate"}

    def certificate(p):
        return identity.Api(p, identity.token(ns, "web")).certificate(login=True)

    before, pems = [stored(p) for p in both], [certificate(p) for p in both]
    with contextlib.ExitStack() as stack:
        loads = [on_both_ports(stack, p) for p in both]
        addresses = f"usename <> 'postgres' AND datname IN ('{plain.dbname}', 'template1')"
        census = stack.enter_context(Census(server, addresses))
        flood = stack.enter_context(Flood([plain.dsn(dbname="template1", sslmode="require")] * 60))
        wait_for(lambda: census.latest > 20)
        born = templated.incarnations()
        upgrade()
        wait_for(lambda: containers(plain) == {"pooler"}, 120)
        plain.wait_settled(120)

        assert (
            "container pgbouncer"
            in templated.wait_condition("Stalled", True, "ContainerHasNoImage")["message"]
        )
        assert templated.incarnations() == born
        assert logs_in_with(templated, certificate(templated), role)
        templated.change({"podTemplate": {"spec": {"containers": [OLD_CONTAINERS[0] | {"name": "pooler"}]}}})
        assert containers(templated.wait_settled(120)) == {"pooler"}
        for load in (load for pair in loads for load in pair):
            load.advance()

    for pair in loads:
        assert [each for load in pair for each in load.failures if each.when != "before"] == []
        assert [each for load in pair for each in load.errors("short", "pinged")] == []
        assert pair[0].rows() == dict.fromkeys(pair[0].acknowledged | pair[1].acknowledged, 1)
    assert census.peak <= 30
    assert not [error for error in flood.errors if "too many" in error]
    assert [stored(p) for p in both] == before
    assert all(logs_in_with(p, pem, role) for p, pem in zip(both, pems, strict=True))
