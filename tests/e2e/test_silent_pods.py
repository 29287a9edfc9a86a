"""The share of a pod that crashes, hangs, or cannot be reached."""

import contextlib
import threading

import pytest
import urllib3

from poolwarden.contract.names import REPORT_PORT, SIGNATURE_HEADER
from tests.harness import processes
from tests.harness.command import on
from tests.harness.crowd import NEARLY_ALL, TWO_PODS, address, flood, never_refusing, wait_until_it_has
from tests.harness.network import IPV6, dropping, endpoint
from tests.harness.wait import wait_for


def name(pod):
    return pod["metadata"]["name"]


@contextlib.contextmanager
def crash_looping(p, pod):
    stop = threading.Event()

    def kill_again():
        while not stop.wait(0.2):
            with contextlib.suppress(KeyError, ProcessLookupError):
                processes.kill(p.ns.get("Pod", name(pod)), "pooler", "python")

    thread = threading.Thread(target=kill_again)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()


@pytest.mark.alone
def test_the_share_of_a_pod_that_crash_loops_moves_within_10_s(pooler, own_postgres):
    p = pooler(TWO_PODS, postgres=own_postgres())
    busy, other = p.pods()
    with never_refusing(p.postgres) as census, flood(p, busy):
        wait_until_it_has(p, NEARLY_ALL, busy)
        with crash_looping(p, busy), flood(p, other):
            wait_until_it_has(p, NEARLY_ALL, other, timeout=10)
        wait_until_it_has(p, NEARLY_ALL, busy, timeout=60)
    assert census.peak <= 77


@pytest.mark.alone
def test_a_pod_that_hangs_is_out_of_the_service_within_15_s_and_its_share_in_use_within_45(
    pooler, own_postgres
):
    p = pooler(TWO_PODS, postgres=own_postgres())
    busy, other = p.pods()
    with never_refusing(p.postgres) as census, contextlib.ExitStack() as stack:
        with flood(p, busy):
            wait_until_it_has(p, NEARLY_ALL, busy)
            stack.enter_context(processes.frozen(busy, "pooler", "python"))
            message = p.wait_condition("Ready", False, "PodUnresponsive", timeout=15)["message"]
        assert name(busy) in message
        assert p.status()["readyReplicas"] == 1
        with flood(p, other):
            wait_until_it_has(p, NEARLY_ALL, other, timeout=30)
    assert census.peak <= 77
    assert {
        restarts for uid, _, restarts in p.wait_ready().incarnations() if uid == other["metadata"]["uid"]
    } == {0}


@pytest.mark.alone
@pytest.mark.skipif(IPV6, reason="its packet filter names IPv4 subnets")
def test_a_pod_that_the_operator_cannot_reach_gets_an_even_share_or_stays_out_of_the_service(
    pooler, own_postgres
):
    p = pooler(TWO_PODS, postgres=own_postgres())
    busy, quiet = p.pods()
    (node,) = {pod["status"]["hostIP"] for pod in (busy, quiet)}
    # As under a NetworkPolicy, only the kubelet still gets through.
    from_pods = (
        f"ip saddr != {{ {node}, {address(busy).rpartition('.')[0]}.1, 10.244.0.1 }} tcp dport {REPORT_PORT}"
    )
    with never_refusing(p.postgres) as census, flood(p, busy):
        wait_until_it_has(p, NEARLY_ALL, busy)
        with dropping(bridged=[f"{from_pods} ip daddr != {address(busy)} ip daddr 10.244.0.0/16"]):
            with flood(p, quiet):
                wait_until_it_has(p, 30, quiet, timeout=45)
            assert name(quiet) in p.wait_condition("Ready", False, "PodUnreachable")["message"]

            p.ns.delete("Pod", name(quiet))
            wait_for(lambda: "stays out of the Service" in p.condition("Ready")["message"])
            assert p.status()["readyReplicas"] == 1
        p.wait_ready()
    assert census.peak <= 77


def test_pods_that_are_deleted_as_they_start_exit(pooler):
    p = pooler()
    known = {name(pod) for pod in p.pods()}
    p.patch({"scaling": {"minReplicas": 2}})
    for _ in range(4):

        def starting():
            pods = (pod for pod in p.pods() if name(pod) not in known)
            return next((pod for pod in pods if processes.count(pod) >= 2), None)

        pod = wait_for(starting, interval=0.005)
        known.add(name(pod))
        p.ns.delete("Pod", name(pod))
    p.wait_settled(30)


def test_a_stopping_pod_still_follows_orders_and_only_the_operator_can_give_them(pooler):
    p = pooler()
    (pod,) = p.pods()
    forged = '{"serial": 999, "revision": "", "primary": {"host": "elsewhere", "port": 1}, "shares": {}}'
    url = f"http://{endpoint(address(pod), REPORT_PORT)}/grant"
    for headers in ({}, {SIGNATURE_HEADER: "0" * 64}):
        assert urllib3.request("PUT", url, body=forged, headers=headers).status == 403
    with p.connect(autocommit=False) as held:
        held.execute("SELECT 1")
        p.ns.delete("Pod", name(pod))
        wait_for(lambda: p.pods()[0]["status"]["containerStatuses"][0]["ready"])
        assert "2 pods" in on(p, "reconnect").stdout
