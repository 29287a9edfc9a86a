"""Counts the operator's requests, as the API server's priority and fairness sees them."""

import contextlib
import re

from tests.harness import kube, operator


@contextlib.contextmanager
def counted(ns):
    """Yields a function that gives the number so far, in that namespace."""
    account = {
        "kind": "ServiceAccount",
        "serviceAccount": {"name": operator.RELEASE, "namespace": operator.NAMESPACE},
    }
    anything = {"verbs": ["*"], "apiGroups": ["*"], "resources": ["*"], "namespaces": [ns.name]}
    spec = {
        "matchingPrecedence": 500,
        "priorityLevelConfiguration": {"name": "workload-low"},
        "rules": [{"subjects": [account], "resourceRules": [anything]}],
    }
    kube.apply(
        {
            "apiVersion": "flowcontrol.apiserver.k8s.io/v1",
            "kind": "FlowSchema",
            "metadata": {"name": ns.name},
            "spec": spec,
        }
    )
    series = rf'^apiserver_flowcontrol_dispatched_requests_total{{flow_schema="{ns.name}".*}} (\d+)'
    try:
        yield lambda: sum(map(int, re.findall(series, kube.request("GET", "/metrics"), re.MULTILINE)))
    finally:
        kube.delete("FlowSchema", ns.name)
