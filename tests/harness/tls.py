"""Certificates as a user's own CA would issue them, and the one that a pod serves."""

import socket
import ssl
from datetime import UTC, datetime

from poolwarden.pki import certificates
from poolwarden.protocol import startup


def issue(*names):
    """The data of a cert-manager Secret."""
    now = datetime.now(UTC)
    authority = certificates.renew_authority("", title="the user's CA", now=now)
    pair = certificates.renew_server(None, authority, common_name="theirs", names=names, now=now)
    return {"tls.crt": pair.certificate, "tls.key": pair.key, "ca.crt": certificates.trust_bundle(authority)}


def served(address):
    context = ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT)
    context.check_hostname, context.verify_mode = False, ssl.CERT_NONE
    with socket.create_connection((address, 6432), 5) as plain:
        plain.sendall(startup.SSL_REQUEST)
        assert plain.recv(1) == b"S"
        with context.wrap_socket(plain) as secure:
            return ssl.DER_cert_to_PEM_cert(secure.getpeercert(binary_form=True))


def new_authority():
    return certificates.renew_authority("", title="test", now=datetime.now(UTC))


def server_pair(authority):
    return certificates.renew_server(
        None, authority, common_name="test", names=["127.0.0.1"], now=datetime.now(UTC)
    )
