"""`poolwarden run` as a command."""

import signal
import socket
import subprocess

import psycopg

from tests.harness.command import PROGRAM, poolwarden
from tests.harness.raw import Raw
from tests.harness.wait import fails, wait_for

MANIFEST = """
apiVersion: poolwarden.dev/v1alpha1
kind: ConnectionPooler
metadata: {{name: orders}}
spec:
  database: {{host: "{server.host}", port: {server.port}, vcpus: 64, tls: {{mode: require}}}}
  users: [{{secret: {{name: app}}}}]
"""
SECRET = """
---
apiVersion: v1
kind: Secret
metadata: {{name: app}}
stringData: {{username: {role.name}, password: "{role.password}"}}
"""


def test_it_serves_from_standard_input_and_ctrl_c_lets_a_transaction_end(server):
    role = server.create_role()
    pipes = {"stdin": subprocess.PIPE, "stdout": subprocess.PIPE, "text": True}
    with subprocess.Popen(
        ["env", "--default-signal=INT", PROGRAM, "run", "-", "--port=0"], **pipes
    ) as process:
        try:
            process.stdin.write((MANIFEST + SECRET).format(server=server, role=role))
            process.stdin.close()
            port = int(process.stdout.readline().removeprefix("orders is listening on 127.0.0.1:"))
            url = f"postgresql://{role.name}:{role.password}@127.0.0.1:{port}/postgres"
            with psycopg.connect(url, autocommit=True) as idle, psycopg.connect(url) as busy:
                busy.execute("SELECT 1")
                process.send_signal(signal.SIGINT)
                wait_for(lambda: fails(idle.execute, "SELECT 1"))
                busy.commit()
                assert process.wait(10) == 0
        finally:
            process.kill()


def test_it_names_a_missing_secret_and_a_port_that_is_taken(server):
    manifest = MANIFEST.format(server=server)
    assert "lacks the Secrets app" in poolwarden("run", "-", stdin=manifest, code=1).stderr
    with socket.create_server(("127.0.0.1", 0)) as taken:
        manifest += SECRET.format(role=server.admin)
        refusal = poolwarden("run", "-", "--port", taken.getsockname()[1], stdin=manifest, code=1).stderr
    assert "Pass another --port" in refusal


def test_a_bad_edit_changes_nothing_and_the_budget_holds(local):
    p = local({"budget": {"connections": 3}, "pooling": {"queryWaitTimeout": 1}})
    with Raw.to(p) as first, Raw.to(p) as second:
        (p.folder / "pooler.json").write_text("{broken")
        p.process.send_signal(signal.SIGHUP)
        wait_for(lambda: "The last good configuration stays" in p.log())
        for client in (first, second):
            client.rows("BEGIN")
        assert fails(p.sql, "SELECT 1")
