"""Pods of Debian's PgBouncer, tuned as well as we know how. Pool mode, limits and TLS are matched to ours."""

import os
import socket
from collections.abc import Iterator, Mapping
from contextlib import closing, contextmanager

from benchmarks.figures import OURS
from tests.harness import tls
from tests.harness.namespace import Namespace
from tests.harness.pooler import Pooler
from tests.harness.postgres import ScratchPostgres
from tests.harness.wait import wait_for

BARE = "bare PgBouncer"
WITH_RESET = "PgBouncer with a reset"
# Release 0.1.0 ran this after each transaction, to keep one client's state from the next.
RESET = {
    "server_reset_query": "BEGIN; RESET ALL; SET SESSION AUTHORIZATION DEFAULT; CLOSE ALL; UNLISTEN *; DISCARD TEMP; "
    "DISCARD SEQUENCES; COMMIT; SELECT pg_catalog.pg_advisory_unlock_all(); "
    "SET client_connection_check_interval = 10",
    "server_reset_query_always": 1,
}
_TUNED = {
    "pkt_buf": 65536,
    "listen_backlog": 4096,
    "max_prepared_statements": 200,
    "server_login_retry": 0.25,
    "ignore_startup_parameters": "extra_float_digits",
    "log_connections": 0,
    "log_disconnections": 0,
    "log_stats": 0,
}
_FOLDER = "/etc/pgbouncer"


@contextmanager
def stage(**settings: object) -> Iterator[tuple[Namespace, ScratchPostgres]]:
    with closing(ScratchPostgres(**settings)) as postgres, closing(Namespace("bench")) as ns:
        yield ns, postgres


class Baseline:
    """Serves the role and database of `like`. Passwords come by auth_query, or from a plain-text list."""

    def __init__(
        self,
        like: Pooler,
        name: str,
        settings: Mapping[str, object],
        *,
        port: int | None = None,
        user_list: bool = False,
    ) -> None:
        self.name = name.lower().replace(" ", "-")
        self._like, ns, postgres = like, like.ns, like.postgres
        self._port = port or postgres.port
        self._settings = {
            "listen_addr": "*",
            "listen_port": 6432,
            "unix_socket_dir": "",
            "pool_mode": "transaction",
            "default_pool_size": 50,
            "max_client_conn": 5000,
            "auth_type": "scram-sha-256",
            "auth_file": f"{_FOLDER}/users.txt",
            "client_tls_sslmode": "require",
            "client_tls_cert_file": f"{_FOLDER}/tls.crt",
            "client_tls_key_file": f"{_FOLDER}/tls.key",
            "server_tls_sslmode": "verify-full",
            "server_tls_ca_file": f"{_FOLDER}/server-ca.crt",
            **({} if user_list else {"auth_user": postgres.admin.name, "auth_dbname": "postgres"}),
            **_TUNED,
            **settings,
        }
        listed = like.role if user_list else postgres.admin
        self._files = {
            **tls.issue(self.name),
            "server-ca.crt": postgres.ca.read_text(),
            "users.txt": f'"{listed.name}" "{listed.password}"\n',
        }
        self.configure()
        labels = {"baseline": self.name}
        ns.pod(
            self.name,
            labels,
            volumes=[{"name": "config", "configMap": {"name": self.name}}],
            image=os.environ["LAB_BASELINE_IMAGE"],
            command=["sh", "-c", f"ulimit -n $(ulimit -Hn); exec pgbouncer {_FOLDER}/pgbouncer.ini"],
            # The same claim on the CPU as ours.
            resources={"requests": {"cpu": "75m"}},
            volumeMounts=[{"name": "config", "mountPath": _FOLDER}],
        )
        service = {"selector": labels, "ports": [{"port": 6432}]}
        ns.apply({"apiVersion": "v1", "kind": "Service", "metadata": {"name": self.name}, "spec": service})
        self.host = f"{self.name}.{ns}.svc"

    def configure(self, **changes: object) -> None:
        postgres = self._like.postgres
        lines = [f"{key} = {value}" for key, value in (self._settings | changes).items()]
        ini = "\n".join(
            ["[databases]", f"* = host={postgres.host} port={self._port}", "[pgbouncer]", *lines, ""]
        )
        data = self._files | {"pgbouncer.ini": ini}
        self._like.ns.apply(
            {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": self.name}, "data": data}
        )

    def wait_ready(self) -> "Baseline":
        # A Service that is dialled before it has rules leaves conntrack entries that fail later connections.
        wait_for(
            lambda: self._like.sql("SELECT 1", host=self._like.ns.get("Pod", self.name)["status"]["podIP"]),
            60,
        )
        wait_for(lambda: self._like.sql("SELECT 1", host=self.host))
        return self


def contestants(ours: Pooler, others: Mapping[str, Baseline]) -> dict[str, str]:
    """A URL for each, by address: a lookup for each connection would measure DNS."""
    hosts = {OURS: ours.host} | {name: other.wait_ready().host for name, other in others.items()}
    return {name: ours.dsn(host=socket.gethostbyname(host)) for name, host in hosts.items()}
