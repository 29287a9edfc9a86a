"""Credentials from a kubeconfig's `exec` plugin, by the protocol of client.authentication.k8s.io."""

import base64
import json
import os
import subprocess
from datetime import UTC, datetime
from typing import Annotated

import msgspec

from poolwarden.api.base import Json
from poolwarden.kube.access import Credential, Unusable, bearer
from poolwarden.kube.kubeconfig_files import Plugin, Server
from poolwarden.kube.tls import Trust

_GROUP = "client.authentication.k8s.io"
_VERSIONS = (f"{_GROUP}/v1", f"{_GROUP}/v1beta1")
_KIND = "ExecCredential"


class _Status(msgspec.Struct, rename="camel"):
    token: str | None = None
    client_certificate_data: str | None = None
    client_key_data: str | None = None
    expiration_timestamp: Annotated[datetime, msgspec.Meta(tz=True)] | None = None


class _Answer(msgspec.Struct, rename="camel"):
    api_version: str
    status: _Status


class PluginLogin:
    """The plugin runs in the foreground, so that requests at one moment share one sign-in."""

    def __init__(self, plugin: Plugin, server: Server, trust: Trust) -> None:
        if not plugin.command:
            raise Unusable("the user's exec has no command")
        self._name = f"the sign-in plugin {plugin.command}"
        if plugin.api_version not in _VERSIONS:
            raise Unusable(f"{self._name} needs the apiVersion {' or '.join(_VERSIONS)} in the kubeconfig")
        self._plugin, self._server, self._trust = plugin, server, trust
        self._held: Credential | None = None
        self._expiry: datetime | None = None

    def credential(self) -> Credential:
        if self._held is None or (self._expiry and self._expiry <= datetime.now(UTC)):
            status = self._read(self._run())
            certificate, key = status.client_certificate_data or "", status.client_key_data or ""
            self._held = Credential(
                self._trust.context(certificate.encode(), key.encode()),
                bearer(status.token, self._name) if status.token else "",
            )
            self._expiry = status.expiration_timestamp
        return self._held

    def replace(self, refused: Credential) -> bool:
        if refused is self._held:
            self._held = None
        return True

    def _cluster(self) -> Json:
        server = self._server
        fields = {
            "server": server.server,
            "tls-server-name": server.tls_server_name,
            "insecure-skip-tls-verify": server.insecure_skip_tls_verify,
            "certificate-authority-data": base64.b64encode(self._trust.authority).decode(),
            "proxy-url": server.proxy_url,
        }
        config = next((each.extension for each in server.extensions if each.name == f"{_GROUP}/exec"), None)
        return {name: value for name, value in fields.items() if value} | {"config": config}

    def _run(self) -> bytes:
        plugin = self._plugin
        interactive = plugin.interactive_mode != "Never" and os.isatty(0)
        if plugin.interactive_mode == "Always" and not interactive:
            raise Unusable(f"{self._name} has interactiveMode Always, and standard input is not a terminal")
        spec = {"interactive": interactive} | (
            {"cluster": self._cluster()} if plugin.provide_cluster_info else {}
        )
        request = json.dumps({"apiVersion": plugin.api_version, "kind": _KIND, "spec": spec}, default=str)
        variables = {each.name: each.value for each in plugin.env} | {"KUBERNETES_EXEC_INFO": request}
        try:
            # Standard error stays ours, because a plugin prompts there.
            done = subprocess.run(
                [plugin.command, *plugin.args],
                env=os.environ | variables,
                stdin=None if interactive else subprocess.DEVNULL,
                stdout=subprocess.PIPE,
                check=False,
            )
        except FileNotFoundError:
            raise Unusable(f"{self._name} is not installed. {plugin.install_hint}".strip()) from None
        except OSError as error:
            raise Unusable(f"cannot run {self._name}: {error.strerror}") from None
        except ValueError as error:
            raise Unusable(f"cannot run {self._name}: {error}") from None
        if done.returncode:
            raise Unusable(f"{self._name} failed with exit code {done.returncode}")
        return done.stdout

    def _read(self, output: bytes) -> _Status:
        try:
            answer = msgspec.json.decode(output, type=_Answer)
        except (msgspec.DecodeError, UnicodeError):
            raise Unusable(f"{self._name} did not print an {_KIND} in JSON") from None
        status = answer.status
        if answer.api_version != self._plugin.api_version:
            raise Unusable(
                f"{self._name} did not answer in {self._plugin.api_version}, as the kubeconfig asks"
            )
        if bool(status.client_certificate_data) != bool(status.client_key_data):
            raise Unusable(f"{self._name} gave only one of a certificate and its key")
        if not (status.token or status.client_certificate_data):
            raise Unusable(f"{self._name} gave neither a token nor a certificate")
        return status
