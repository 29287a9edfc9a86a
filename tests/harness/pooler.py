"""A ConnectionPooler, and a client's way to it."""

import hashlib
import os
import secrets
import threading
from pathlib import Path

from tests.harness.entrance import Entrance
from tests.harness.wait import wait_for

_writing = threading.Lock()


def merged(base, changes):
    """A JSON merge patch: dicts merge, None removes, and anything else replaces."""
    if not isinstance(changes, dict):
        return changes
    base = base if isinstance(base, dict) else {}
    changed = {key: merged(base.get(key), value) for key, value in changes.items()}
    return {key: value for key, value in {**base, **changed}.items() if value is not None}


class Pooler(Entrance):
    """Applies `spec` over the lab's defaults: 2 vCPUs, verified TLS, a new role and its new database."""

    def __init__(self, ns, postgres, spec=None, *, name="orders"):
        self.ns = ns
        self.postgres = postgres
        self.name = name
        self.host = f"{name}.{ns.name}.svc"
        self.role = postgres.create_role()
        self.dbname = postgres.create_database(owner=self.role)
        self.secret = f"user-of-{name}"

        ns.secret(self.secret, username=self.role.name, password=self.role.password)
        ns.secret("database-authority", **{"ca.crt": postgres.ca.read_text()})
        spec = spec or {}
        tls = {"caSecret": {"name": "database-authority"}}
        database = {"host": postgres.host, "port": postgres.port, "tls": tls}
        if not spec.get("database", {}).keys() & {"machineType", "vcpusFrom"}:
            database["vcpus"] = 2
        ns.apply(
            {
                "apiVersion": "poolwarden.dev/v1alpha1",
                "kind": "ConnectionPooler",
                "metadata": {"name": name},
                "spec": merged({"database": database, "users": [{"secret": {"name": self.secret}}]}, spec),
            }
        )

    def get(self):
        return self.ns.get("ConnectionPooler", self.name)

    def status(self):
        return self.get().get("status", {})

    def patch(self, spec):
        return self.ns.patch("ConnectionPooler", self.name, {"spec": spec})

    def change(self, spec):
        self.patch(spec)
        return self.wait_ready()

    def add_user(self, role=None, **fields):
        """Adds a role, new unless given, and its Secret to spec.users. Does not wait."""
        role = role or self.postgres.create_role()
        secret = f"user-{secrets.token_hex(4)}"
        self.ns.secret(secret, username=role.name, password=role.password)
        self.patch({"users": [*self.get()["spec"]["users"], {"secret": {"name": secret}, **fields}]})
        return role

    def delete(self):
        self.ns.delete("ConnectionPooler", self.name)

    def condition(self, kind):
        """The condition of that type, whatever generation it describes, or None."""
        return next((each for each in self.status().get("conditions", []) if each["type"] == kind), None)

    def wait_condition(self, kind, status, reason=None, *, timeout=60):
        """Returns the condition once it holds for the current generation. `status` is a bool or its text."""

        def holds():
            pooler = self.get()
            conditions = {each["type"]: each for each in pooler["status"]["conditions"]}
            found = conditions[kind]
            observed = found.get("observedGeneration", pooler["status"]["observedGeneration"])
            if observed != pooler["metadata"]["generation"]:
                raise LookupError(f"generation {pooler['metadata']['generation']} is not observed: {found}")
            if found["status"] != str(status) or reason not in (None, found["reason"]):
                raise LookupError(found)
            return found

        return wait_for(holds, timeout, what=f"{self.name} to have {kind}={status} {reason or ''}".strip())

    def wait_ready(self, timeout=60):
        self.wait_condition("Ready", True, timeout=timeout)
        return self

    def pods(self):
        """Sorted by name, without those that are being deleted."""
        pods = self.ns.list("Pod", labels=f"poolwarden.dev/pooler={self.name}")
        return [pod for pod in pods if "deletionTimestamp" not in pod["metadata"]]

    def addresses(self):
        return [pod["status"]["podIP"] for pod in self.pods()]

    def incarnations(self):
        """Differs after any pod is replaced or any container restarts."""
        return {
            (pod["metadata"]["uid"], container["name"], container["restartCount"])
            for pod in self.pods()
            for container in pod["status"]["containerStatuses"]
        }

    def wait_settled(self, timeout=90):
        """Ready, and the last terminating pod has gone."""

        def settled():
            pods = self.ns.list("Pod", labels=f"poolwarden.dev/pooler={self.name}")
            return len(pods) == len(self.pods()) == self.status()["replicas"]

        self.wait_ready(timeout)
        wait_for(settled, timeout, interval=0.25, what="terminating pods to go")
        return self.wait_ready(timeout)

    def restart(self):
        """As `kubectl rollout restart`, and returns once every old pod has gone."""
        old = {pod["metadata"]["name"] for pod in self.pods()}
        stamp = {"metadata": {"annotations": {"kubectl.kubernetes.io/restartedAt": secrets.token_hex(4)}}}
        self.ns.patch("Deployment", f"{self.name}-pooler", {"spec": {"template": stamp}})
        wait_for(lambda: not old & {pod["metadata"]["name"] for pod in self.pods()}, 120, interval=0.25)
        return self.wait_settled()

    def ca_file(self):
        """The path of a file with the CA as the ConfigMap holds it now."""
        pem = wait_for(lambda: self.ns.get("ConfigMap", f"{self.name}-ca"))["data"]["ca.crt"]
        path = Path(os.environ["LAB_STATE"], "authorities", hashlib.sha256(pem.encode()).hexdigest())
        # Another thread may be reading it.
        with _writing:
            if not path.exists():
                path.parent.mkdir(exist_ok=True)
                path.write_text(pem)
        return str(path)
