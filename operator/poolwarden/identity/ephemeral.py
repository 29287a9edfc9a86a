"""The short-lived certificates that open port 3307."""

import base64
import re
from datetime import datetime, timedelta
from http import HTTPStatus

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives.asymmetric import rsa
from cryptography.hazmat.primitives.serialization import load_der_public_key
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from poolwarden.contract.account import LOGIN_UNIT
from poolwarden.identity.denial import Denial
from poolwarden.pki.certificates import sign

# Connectors renew at half-life only when more than an hour is left, and otherwise with four minutes to spare.
LIFE = timedelta(minutes=65)
_KEY_BITS = range(2048, 4097)


def read_public_key(pem: str) -> rsa.RSAPublicKey:
    # Go and Java label a SubjectPublicKeyInfo "RSA PUBLIC KEY", so the label says nothing.
    try:
        key = load_der_public_key(base64.b64decode(re.sub(r"-----[A-Z ]{1,30}-----", "", pem)))
    except (ValueError, UnsupportedAlgorithm):
        key = None
    if not isinstance(key, rsa.RSAPublicKey) or key.key_size not in _KEY_BITS:
        raise Denial(HTTPStatus.BAD_REQUEST, "public_key must be an RSA key of 2048 to 4096 bits, in PEM")
    return key


def certify(authority: str, key: rsa.RSAPublicKey, *, holder: str, role: str | None, now: datetime) -> str:
    """With a role, the certificate logs in as it. Without, it only opens the tunnel."""
    subject = [x509.NameAttribute(NameOID.USER_ID, holder)]
    if role:
        subject.append(x509.NameAttribute(NameOID.ORGANIZATIONAL_UNIT_NAME, LOGIN_UNIT))
        subject.append(x509.NameAttribute(NameOID.COMMON_NAME, role))
    usage = x509.ExtendedKeyUsage([ExtendedKeyUsageOID.CLIENT_AUTH])
    return sign(authority, x509.Name(subject), key, now=now, life=LIFE, extensions=[usage])
