"""An admission webhook of the test's own, for one namespace."""

import base64
import contextlib
import json
import os
import socket
import ssl
import tempfile
import threading
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from poolwarden.contract.message import Server
from tests.harness import kube, tls
from tests.harness.wait import wait_for

KIND = "ValidatingWebhookConfiguration"


class _Handler(BaseHTTPRequestHandler):
    def do_POST(self):
        request = json.loads(self.rfile.read(int(self.headers["Content-Length"])))["request"]
        self.server.was_called = True
        status = None if request["dryRun"] else self.server.judge(request)
        response = {"uid": request["uid"], "allowed": status is None, "status": status}
        body = json.dumps(
            {"apiVersion": "admission.k8s.io/v1", "kind": "AdmissionReview", "response": response}
        )
        with contextlib.suppress(OSError):
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(body.encode())

    def log_message(self, *_):
        pass


class _Server(ThreadingHTTPServer):
    was_called = False

    def __init__(self, host, judge):
        self.address_family = socket.AF_INET6 if ":" in host else socket.AF_INET
        self.judge = judge
        super().__init__((host, 0), _Handler)

    def server_bind(self):
        # HTTPServer would look its own name up.
        self.socket.bind(self.server_address)


@contextlib.contextmanager
def webhook(ns, resources, judge, **selectors):
    """`judge` takes an AdmissionRequest, and returns None to allow it or else a Status."""
    host = os.environ["LAB_DB_HOST"]
    issued, context = tls.issue(host), ssl.SSLContext(ssl.PROTOCOL_TLS_SERVER)
    with tempfile.NamedTemporaryFile(buffering=0) as pem:
        pem.write((issued["tls.key"] + issued["tls.crt"]).encode())
        context.load_cert_chain(pem.name)
    with _Server(host, judge) as server:
        server.socket = context.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=[0.05], daemon=True).start()
        rule = {"apiGroups": ["*"], "apiVersions": ["*"], "operations": ["CREATE", "UPDATE"]}
        hook = {
            "name": "test.example.com",
            "admissionReviewVersions": ["v1"],
            "sideEffects": "None",
            "timeoutSeconds": 30,
            "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": ns.name}},
            "rules": [rule | {"resources": [*resources, "serviceaccounts"]}],
            "clientConfig": {
                "url": f"https://{Server(host, server.socket.getsockname()[1])}/",
                "caBundle": base64.b64encode(issued["ca.crt"].encode()).decode(),
            },
            **selectors,
        }
        manifest = {
            "apiVersion": "admissionregistration.k8s.io/v1",
            "kind": KIND,
            "metadata": {"name": ns.name},
        }
        probe = {"apiVersion": "v1", "kind": "ServiceAccount", "metadata": {"name": "probe"}}
        try:
            kube.apply(manifest | {"webhooks": [hook]})
            wait_for(lambda: ns.apply(probe, dry_run=True) and server.was_called)
            yield
        finally:
            kube.delete(KIND, ns.name)
            server.shutdown()
