"""The engine on loopback, through `poolwarden run`."""

import base64
import json
import signal
import subprocess

from tests.harness.command import PROGRAM
from tests.harness.entrance import Entrance
from tests.harness.pooler import merged


def _secret(name, **data):
    encoded = {key: base64.b64encode(value.encode()).decode() for key, value in data.items()}
    return {"apiVersion": "v1", "kind": "Secret", "metadata": {"name": name}, "data": encoded}


class LocalPooler(Entrance):
    """Runs `spec` over the same defaults as Pooler. `secrets` holds each Secret's role, or its data."""

    # Before version 15, libpq does not look for an address in a certificate.
    host = "localhost"

    def __init__(self, folder, postgres, spec=None, *, role=None, dbname=None, secrets=None):
        self.folder = folder
        self.postgres = postgres
        self.role = role or postgres.create_role()
        self.dbname = dbname or postgres.create_database(owner=self.role)
        self.secrets = {"user": self.role, **(secrets or {})}
        database = {
            "host": postgres.host,
            "port": postgres.port,
            "vcpus": 2,
            "tls": {"caSecret": {"name": "ca"}},
        }
        self.spec = {"database": database, "users": [{"secret": {"name": "user"}}]}
        self._write(spec or {})
        command = [PROGRAM, "run", folder / "pooler.json", "--port=0", "--ca-file", self.ca_file()]
        with (folder / "log").open("w") as log:
            self.process = subprocess.Popen(command, stdout=subprocess.PIPE, stderr=log, text=True)
        self._wait_until_listening()

    def _write(self, changes):
        self.spec = merged(self.spec, changes)
        pooler = {
            "apiVersion": "poolwarden.dev/v1alpha1",
            "kind": "ConnectionPooler",
            "metadata": {"name": "local"},
        }
        objects = [
            pooler | {"spec": self.spec},
            _secret("ca", **{"ca.crt": self.postgres.ca.read_text()}),
            *(
                _secret(
                    name,
                    **each if isinstance(each, dict) else {"username": each.name, "password": each.password},
                )
                for name, each in self.secrets.items()
            ),
        ]
        (self.folder / "pooler.json").write_text(json.dumps({"items": objects}))

    def _wait_until_listening(self):
        line = self.process.stdout.readline()
        assert "is listening on" in line, self.log()
        self.port = int(line.rpartition(":")[2])

    def change(self, spec):
        self._write(spec)
        self.process.send_signal(signal.SIGHUP)
        self._wait_until_listening()
        return self

    def ca_file(self):
        return str(self.folder / "ca.crt")

    def log(self):
        return (self.folder / "log").read_text()

    def resident_mib(self, field="VmRSS"):
        with open(f"/proc/{self.process.pid}/status") as status:  # noqa: PTH123
            return next(int(line.split()[1]) for line in status if line.startswith(field)) / 1024

    def close(self):
        has_died = self.process.poll() is not None
        self.process.kill()
        self.process.communicate()
        assert not has_died, self.log()
        assert "Traceback" not in self.log(), self.log()
