"""The identity API's own certificate, kept by replicas that race."""

import asyncio
from datetime import UTC, datetime, timedelta

import pytest

from poolwarden.identity.keeper import Keeper
from poolwarden.kube.kubeconfig import from_kubeconfig
from poolwarden.pki.certificates import expiry, renew_server
from poolwarden.plan.keys import SERVER_CA, as_secret_data, secret_data, service_names

SECRET = "trial-identity"


@pytest.fixture
async def replicas(ns):
    async with from_kubeconfig(None, None) as (cluster, _):
        names = {"namespace": ns.name, "release": "trial", "cluster_domain": "cluster.local"}
        keepers = [Keeper(cluster, **names) for _ in range(3)]
        await asyncio.gather(*(keeper.renew() for keeper in keepers))
        yield keepers


async def test_replicas_agree_on_one_authority_and_restore_it(ns, replicas):
    assert len({replica.endpoint for replica in replicas}) == 1
    before = ns.get("Secret", SECRET)["data"]
    ns.delete("Secret", SECRET)
    await replicas[1].renew()
    assert ns.get("Secret", SECRET)["data"] == before


async def test_a_certificate_near_its_end_is_renewed_and_every_replica_takes_it(ns, replicas):
    now = datetime.now(UTC)
    authority = secret_data(ns.get("Secret", SECRET))[SERVER_CA].decode()
    names = service_names("trial", ns.name, cluster_domain="cluster.local")
    old = renew_server(None, authority, common_name="old", names=names, now=now - timedelta(days=80))
    data = as_secret_data({"tls.crt": old.certificate.encode(), "tls.key": old.key.encode()})
    ns.patch("Secret", SECRET, {"data": data})
    before = [(replica.endpoint, replica.context) for replica in replicas]
    await asyncio.gather(*(replica.renew() for replica in replicas))
    assert expiry(secret_data(ns.get("Secret", SECRET))["tls.crt"].decode()) > now + timedelta(days=80)
    for replica, (endpoint, context) in zip(replicas, before, strict=True):
        assert replica.endpoint == endpoint
        assert replica.context is not context
