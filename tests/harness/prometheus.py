"""A pod's metrics, and a real Prometheus that scrapes the lab as the chart's PodMonitors say."""

import contextlib
import json
import re
import socket
import subprocess

import urllib3
from prometheus_client.parser import text_string_to_metric_families

from poolwarden.contract.names import REPORT_PORT
from tests.harness import kube
from tests.harness.network import endpoint


def exposition(pod):
    url = f"http://{endpoint(pod['status']['podIP'], REPORT_PORT)}/metrics"
    response = urllib3.request("GET", url, timeout=10)
    assert response.status == 200
    return response.data.decode()


class Scrape:
    def __init__(self, pod):
        self.text = exposition(pod)
        self.samples = [
            each for family in text_string_to_metric_families(self.text) for each in family.samples
        ]

    def find(self, metric, /, **labels):
        return [
            each for each in self.samples if each.name == metric and labels.items() <= each.labels.items()
        ]

    def value(self, metric, /, **labels):
        (sample,) = self.find(metric, **labels)
        return sample.value


def _targets(monitor, port_name):
    """Stands in for the Prometheus Operator and for discovery: the pods that it selects, with their labels."""
    spec, home = monitor["spec"], monitor["metadata"]["namespace"]
    selector = ",".join(f"{key}={value}" for key, value in spec["selector"]["matchLabels"].items())
    for namespace in spec.get("namespaceSelector", {}).get("matchNames", [home]):
        for pod in kube.list("Pod", namespace, labels=selector):
            ports = [port for container in pod["spec"]["containers"] for port in container["ports"]]
            (number,) = [port["containerPort"] for port in ports if port["name"] == port_name]
            labels = {
                "__meta_kubernetes_pod_label_" + re.sub(r"\W", "_", key): value
                for key, value in pod["metadata"]["labels"].items()
            }
            labels |= {"namespace": namespace, "pod": pod["metadata"]["name"]}
            yield {"targets": [endpoint(pod["status"]["podIP"], number)], "labels": labels}


def _job(monitor):
    (scraped,) = monitor["spec"]["podMetricsEndpoints"]
    return {
        "job_name": monitor["metadata"]["name"],
        "scrape_interval": scraped["interval"],
        "honor_labels": scraped.get("honorLabels", False),
        "static_configs": list(_targets(monitor, scraped["port"])),
        "relabel_configs": [
            {re.sub("([A-Z])", r"_\1", key).lower(): value for key, value in rule.items()}
            for rule in scraped["relabelings"]
        ],
    }


@contextlib.contextmanager
def scraping(monitors, folder):
    """Yields a function that runs an instant query."""
    (folder / "prometheus.yml").write_text(json.dumps({"scrape_configs": list(map(_job, monitors))}))
    with socket.create_server(("127.0.0.1", 0)) as free:
        address = "{}:{}".format(*free.getsockname())

    def query(expression):
        url = f"http://{address}/api/v1/query"
        answer = urllib3.request("GET", url, fields={"query": expression}, retries=False).json()
        assert answer["status"] == "success", answer
        return answer["data"]["result"]

    flags = "--config.file=prometheus.yml", "--storage.tsdb.path=data", f"--web.listen-address={address}"
    with subprocess.Popen(["prometheus", *flags, "--log.level=warn"], cwd=folder) as process:
        try:
            yield query
        finally:
            process.kill()
