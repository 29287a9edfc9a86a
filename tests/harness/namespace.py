"""A namespace for one test or module."""

import base64
import os
import secrets

from tests.harness import kube
from tests.harness.network import IPV6, resolve
from tests.harness.wait import wait_for


class Namespace:
    def __init__(self, prefix="test"):
        self.name = f"{prefix}-{secrets.token_hex(4)}"
        labels = {"pod-security.kubernetes.io/enforce": "restricted"}
        kube.apply(
            {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": self.name, "labels": labels}}
        )
        # Pods are refused until this exists.
        wait_for(lambda: self.get("ServiceAccount", "default"), 120, interval=0.02)

    def __str__(self):
        return self.name

    def apply(self, manifest, **options):
        return kube.apply(manifest, self.name, **options)

    def get(self, kind, name):
        return kube.get(kind, name, self.name)

    def list(self, kind, **selectors):
        return kube.list(kind, self.name, **selectors)

    def patch(self, kind, name, body, **options):
        return kube.patch(kind, name, self.name, body, **options)

    def delete(self, kind, name, **options):
        kube.delete(kind, name, self.name, **options)

    def secret(self, name, /, labels=None, **data):
        """Creates or replaces a Secret. Values are text or bytes."""
        encoded = {
            key: base64.b64encode(value.encode() if isinstance(value, str) else value).decode()
            for key, value in data.items()
        }
        metadata = {"name": name, "labels": labels or {}}
        return self.apply({"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": encoded})

    def pod(self, name, labels=None, *, volumes=(), **container):
        """Starts a pod that only waits, unless `container` gives it another image and command."""
        container = {
            "name": "main",
            "image": os.environ["LAB_PAUSE_IMAGE"],
            "securityContext": {"allowPrivilegeEscalation": False, "capabilities": {"drop": ["ALL"]}},
            **container,
        }
        spec = {
            "securityContext": {"runAsNonRoot": True, "seccompProfile": {"type": "RuntimeDefault"}},
            "containers": [container],
            "volumes": volumes,
        }
        metadata = {"name": name, "labels": labels or {}}
        return self.apply({"apiVersion": "v1", "kind": "Pod", "metadata": metadata, "spec": spec})

    def dns_name(self, name):
        return f"{name}.{self.name}.svc.cluster.local"

    def point_service(self, name, port, addresses, **spec):
        service = {"ports": [{"port": port}], **spec}
        self.apply({"apiVersion": "v1", "kind": "Service", "metadata": {"name": name}, "spec": service})
        self.apply(
            {
                "apiVersion": "discovery.k8s.io/v1",
                "kind": "EndpointSlice",
                "metadata": {"name": name, "labels": {"kubernetes.io/service-name": name}},
                "addressType": "IPv6" if IPV6 else "IPv4",
                "ports": [{"name": "", "port": port}],
                "endpoints": [{"addresses": [each], "conditions": {"ready": True}} for each in addresses],
            }
        )

    def point_dns(self, name, *addresses):
        """Makes `dns_name(name)` resolve to the addresses, in pods and here, and returns that name."""
        self.point_service(name, 5432, addresses, clusterIP="None")
        host = self.dns_name(name)
        wait_for(lambda: resolve(host) == set(addresses), what=f"{host} to resolve")
        return host

    def close(self):
        """Frees the node's CPU and the database's connections at once, and leaves the rest to Kubernetes."""
        kube.delete_all("ConnectionPooler", self.name)
        kube.delete("Namespace", self.name)
        kube.delete_all("Deployment", self.name)
        kube.delete_all("Pod", self.name, grace=0)
