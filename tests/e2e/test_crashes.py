"""An engine that dies comes back, and status says that it died."""

from tests.harness import connector, processes
from tests.harness.prometheus import Scrape
from tests.harness.wait import wait_for


def test_a_killed_engine_comes_back_on_both_ports_and_shows_in_status(pooler):
    p = pooler()
    (pod,) = p.pods()
    assert p.condition("PodsStable")["status"] == "True"
    started = Scrape(pod).value("poolwarden_start_time_seconds")
    with connector.tunnel(p) as port:
        processes.kill(pod, "pooler", "python")
        message = p.wait_condition("PodsStable", False, "PodRestarted")["message"]
        assert f"pod {pod['metadata']['name']} died" in message
        assert "exit code 137" in message
        wait_for(
            lambda: p.sql("SELECT 1") and p.sql("SELECT 1", host="127.0.0.1", port=port, sslmode="disable")
        )
    p.wait_ready()
    assert Scrape(pod).value("poolwarden_start_time_seconds") > started
    assert "PodRestarted" in {event["reason"] for event in p.ns.list("Event", fields="type=Warning")}
