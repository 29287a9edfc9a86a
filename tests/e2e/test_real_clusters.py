"""What real clusters do to an operator: restores, webhooks, quotas, meshes and network policies."""

import asyncio
import itertools
import subprocess
import threading
import time

import pytest

from poolwarden.api import kinds
from poolwarden.kube.client import ApiError
from poolwarden.kube.kubeconfig import from_kubeconfig
from tests.harness import kube, operator, processes
from tests.harness.command import why
from tests.harness.flood import Flood
from tests.harness.load import Load
from tests.harness.network import IP
from tests.harness.wait import fails, wait_for
from tests.harness.webhook import webhook

OPERATOR = "system:serviceaccount:poolwarden-system:poolwarden"
OWNED = [
    ("Secret", "orders-pooler-keys"),
    ("Secret", "orders-pooler"),
    ("ConfigMap", "orders-ca"),
    ("Deployment", "orders-pooler"),
]


def bare(obj):
    """As a backup restores it."""
    metadata = {key: obj["metadata"][key] for key in ("name", "labels") if key in obj["metadata"]}
    return {key: obj[key] for key in ("apiVersion", "kind", "spec", "data") if key in obj} | {
        "metadata": metadata
    }


def rotates(p):
    old, p.role = p.role, p.postgres.set_password(p.role, f"new-{time.time_ns()}")
    p.ns.secret(p.secret, username=p.role.name, password=p.role.password)
    return wait_for(lambda: p.sql("SELECT 1") and fails(p.connect, old))


def test_objects_that_have_lost_their_owner_are_adopted_with_the_cas_and_a_deletion_makes_nothing(pooler, ns):
    p = pooler()
    trusted, born, saved = p.ca_file(), p.incarnations(), bare(p.get())
    kube.kubectl("delete", "cpool/orders", "--cascade=orphan", "-n", ns.name)
    assert not any("ownerReferences" in ns.get(*each)["metadata"] for each in OWNED)
    uid = ns.apply(saved)["metadata"]["uid"]
    assert (p.wait_ready().ca_file(), p.incarnations()) == (trusted, born)
    assert all(ns.get(*each)["metadata"]["ownerReferences"][0]["uid"] == uid for each in OWNED)
    assert rotates(p)

    backup, made = [bare(ns.get(*each)) for each in OWNED], []

    def note(request):
        if request["operation"] == "CREATE" and request["userInfo"]["username"] == OPERATOR:
            made.append(request["name"])

    with webhook(ns, ["deployments", "secrets", "services", "configmaps", "poddisruptionbudgets"], note):
        p.delete()
        wait_for(lambda: not any(ns.get(*each) for each in OWNED))
        kube.delete_all("Pod", ns.name, grace=0)
        wait_for(lambda: not ns.list("Service") and not ns.list("PodDisruptionBudget"))
    assert made == []
    for manifest in (*backup, saved):
        ns.apply(manifest)
    assert p.wait_ready().ca_file() == trusted
    assert rotates(p)


def test_a_deletion_spares_an_object_that_has_taken_the_name_since(ns):
    async def delete(seen):
        async with from_kubeconfig(None, None) as (cluster, _):
            await cluster.delete(kinds.CONFIG_MAP, seen)

    manifest = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "orders-ca"}}
    ours = ns.apply(manifest)
    ns.delete("ConfigMap", "orders-ca")
    strangers = ns.apply(manifest)
    with pytest.raises(ApiError, match="UID in the precondition"):
        asyncio.run(delete(ours))
    assert ns.get("ConfigMap", "orders-ca") == strangers
    asyncio.run(delete(strangers))
    assert not ns.get("ConfigMap", "orders-ca")


@pytest.mark.parametrize("fault", ["refuses", "delays"])
def test_a_webhook_that_stops_one_pods_update_is_named_and_the_other_pod_goes_on(pooler, ns, fault):
    p = pooler({"database": {"vcpus": 8}})
    stuck, free = p.pods()
    is_over = threading.Event()

    def judge(request):
        if request["name"] != stuck["metadata"]["name"] or is_over.is_set():
            return None
        return (
            {"code": 403, "message": "pods are frozen"} if fault == "refuses" else is_over.wait(25) and None
        )

    with webhook(ns, ["pods"], judge):
        p.patch({"databases": [{"name": "new", "database": p.dbname}]})
        wait_for(lambda: p.sql("SELECT 1", dbname="new", host=free["status"]["podIP"]), 8)
        message = p.wait_condition("Ready", False, "PodUpdateFailed")["message"]
        assert stuck["metadata"]["name"] in message
        assert fault == "delays" or "pods are frozen" in message
        assert p.sql("SELECT 1", host=stuck["status"]["podIP"])
        is_over.set()
        assert p.wait_ready().sql("SELECT 1", dbname="new", host=stuck["status"]["podIP"])


def test_a_429_is_a_condition_and_its_retry_after_is_kept(pooler, ns):
    p, asked = pooler(), []

    def judge(_):
        asked.append(time.monotonic())
        return (
            None
            if len(asked) > 2
            else {"code": 429, "message": "slow down", "details": {"retryAfterSeconds": 3}}
        )

    with webhook(ns, ["services"], judge):
        p.patch({"services": {"direct": {"extraPorts": [5432]}}, "pooling": {"maxPoolSize": 9}})
        assert "slow down" in p.wait_condition("Ready", False, "WriteFailed")["message"]
        p.wait_ready()
    assert all(later - earlier >= 3 for earlier, later in itertools.pairwise(asked))
    assert wait_for(lambda: p.sql("SELECT 1", port=5432))


def test_a_quota_a_limit_range_a_mesh_and_one_volume_mounted_twice(pooler, ns):
    limits = {"type": "Container", "maxLimitRequestRatio": {"memory": 4}, "default": {"cpu": 1}}
    hard = {"requests.cpu": 1, "requests.memory": "1Gi", "limits.cpu": 4, "limits.memory": "4Gi"}
    for kind, spec in (("LimitRange", {"limits": [limits]}), ("ResourceQuota", {"hard": hard})):
        ns.apply({"apiVersion": "v1", "kind": kind, "metadata": {"name": "team"}, "spec": spec})
    wait_for(lambda: ns.get("ResourceQuota", "team")["status"]["used"])
    mounts = [{"name": "extra", "mountPath": path} for path in ("/one", "/two")]
    template = {
        "spec": {
            "containers": [{"name": "pooler", "volumeMounts": mounts}],
            "volumes": [{"name": "extra", "emptyDir": {}}],
        }
    }
    # This is how Istio's injector chooses its pods. Linkerd's reads the annotation.
    injected = {
        "matchExpressions": [{"key": "sidecar.istio.io/inject", "operator": "NotIn", "values": ["false"]}]
    }
    with webhook(
        ns, ["pods"], lambda _: {"code": 403, "message": "would get a sidecar"}, objectSelector=injected
    ):
        (pod,) = pooler({"podTemplate": template}).pods()
    paths = [each["mountPath"] for each in pod["spec"]["containers"][0]["volumeMounts"]]
    assert paths == ["/etc/poolwarden", "/tmp", "/one", "/two"]
    for each in (pod, *operator.pods()):
        assert each["metadata"]["annotations"]["linkerd.io/inject"] == "disabled"
        assert (
            each["metadata"]["labels"].items()
            >= {"sidecar.istio.io/inject": "false", "istio.io/dataplane-mode": "none"}.items()
        )
    for port in (port for service in ns.list("Service") for port in service["spec"]["ports"]):
        assert port["port"] == port["targetPort"]


def drop_on_the_way(pod, address):
    """Inside the pod's own network namespace, which goes with it."""
    pid = processes.pids(pod, "pooler")["python"]
    chain = f"chain out {{ type filter hook output priority 0; {IP} daddr {address} drop; }}"
    rules = f"table inet hairpin {{ {chain}\n}}"
    subprocess.run(
        ["nsenter", f"--target={pid}", "--net", "nft", "-f", "-"], input=rules, text=True, check=True
    )


def test_a_lone_pod_that_cannot_reach_its_own_service_is_ready_and_still_drains_into_its_successor(
    pooler, ns
):
    p = pooler()
    (pod,), service = p.pods(), ns.get("Service", "orders")["spec"]["clusterIP"]
    address = pod["status"]["podIP"]
    drop_on_the_way(pod, service)
    p.patch({"pooling": {"maxPoolSize": 9}})
    assert "cannot reach its own Service" in p.wait_ready().condition("Ready")["message"]
    with Load(p, short=2) as load:
        ns.delete("Pod", pod["metadata"]["name"])
        wait_for(lambda: p.addresses() != [address] and p.wait_ready())
        load.advance()
    assert load.errors() == []


def test_rds_reserved_connections_are_left_out_of_the_budget(pooler, own_postgres):
    p = pooler(postgres=own_postgres(**{"rds.rds_reserved_connections": 7}))
    assert p.status()["budget"].items() >= {"reserved": 10, "connections": 72}.items()


def test_a_sleeping_database_is_said_to_be_so_and_the_pooler_stays_ready(pooler, own_postgres):
    server = own_postgres()
    p = pooler(
        {"database": {"sleepAfter": 2, "vcpus": None, "machineType": "db.serverless"}}, postgres=server
    )
    p.wait_condition("DatabaseReachable", "Unknown", "Sleeping")
    assert why(p)["findings"] == []
    assert server.sql("SELECT count(*) FROM pg_stat_activity WHERE usename = %s", [p.role.name]) == [(0,)]
    assert p.condition("Ready")["status"] == "True"
    with Flood([p.dsn(sslmode="require")] * 10):
        p.wait_condition("DatabaseReachable", True)
        wait_for(lambda: len(p.backends()) == 10)


def test_a_pooler_with_only_verifiers_says_so_and_is_ready_after_its_first_client(pooler, ns, own_postgres):
    server = own_postgres()
    p = pooler(
        {"database": {"vcpus": 8}, "users": [{"secret": {"name": "stored"}}]}, postgres=server, wait=False
    )
    ((verifier,),) = server.sql("SELECT rolpassword FROM pg_authid WHERE rolname = %s", [p.role.name])
    ns.secret("stored", username=p.role.name, password=verifier)
    p.wait_condition("Ready", False, "AwaitingFirstClient")
    p.wait_condition("UsersValid", True)
    first = wait_for(lambda: p.status()["readyReplicas"] == 2 and p.addresses()[0])
    assert p.sql("SELECT 1", host=first)
    p.wait_ready().wait_condition("DatabaseReachable", True)
    assert "authentication failed" not in server.log()
    server.set_password(p.role, p.role.password)
    assert "the server stores another" in p.wait_condition("UsersValid", False, "PasswordRefused")["message"]
