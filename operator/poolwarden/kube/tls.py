"""TLS to an API server, verified as kubectl verifies it."""

import ssl
import tempfile
from dataclasses import dataclass
from typing import Any

from poolwarden.kube.access import Unusable


class _Context(ssl.SSLContext):
    # The name is set here because the connector for proxies drops a request's own `server_hostname`.
    server_name = ""

    def wrap_bio(self, *args: Any, **options: Any) -> ssl.SSLObject:
        if self.server_name:
            options["server_hostname"] = self.server_name
        return super().wrap_bio(*args, **options)


@dataclass(frozen=True)
class Trust:
    """With no `authority`, the system's are trusted."""

    authority: bytes = b""
    server_name: str = ""
    insecure: bool = False

    def context(self, certificate: bytes = b"", key: bytes = b"") -> ssl.SSLContext:
        # Since Python 3.13, ssl.create_default_context refuses a CA with no key identifiers, which older EKS
        # clusters have. A context made directly verifies the chain and the name without that rule.
        context = _Context(ssl.PROTOCOL_TLS_CLIENT)
        context.server_name = self.server_name
        # Go ends a chain at any certificate that it was given, whether or not that is a root.
        context.verify_flags |= ssl.VERIFY_X509_PARTIAL_CHAIN
        if self.insecure:
            context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
        elif self.authority:
            _trust(context, self.authority)
        else:
            context.load_default_certs()
        if certificate:
            _present(context, certificate, key)
        return context


def _trust(context: ssl.SSLContext, authority: bytes) -> None:
    try:
        # A bundle may have comments in any script, and OpenSSL is given ASCII only.
        context.load_verify_locations(cadata=authority.decode("ascii", "ignore"))
    except (ssl.SSLError, ValueError):
        raise Unusable("the cluster's certificate authority is not a certificate in PEM") from None


def _present(context: ssl.SSLContext, certificate: bytes, key: bytes) -> None:
    # Python loads a key only from a file.
    with tempfile.NamedTemporaryFile(buffering=0) as file:
        file.write(certificate + b"\n" + key)
        try:
            context.load_cert_chain(file.name, password="")
        except ssl.SSLError:
            raise Unusable(
                "the client certificate and key are not a matching, unencrypted pair in PEM"
            ) from None
