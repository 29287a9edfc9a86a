"""The operator's certificate authorities, the certificates that they sign, and checks of users' own.

An authority is stored as PEM: each CA's key, then its certificate, oldest first. A successor joins a year
before a CA ends and signs nothing for half a year, so that every client has time to trust it.
"""

import base64
import ipaddress
import re
import ssl
from collections.abc import Sequence
from datetime import datetime, timedelta
from functools import lru_cache
from typing import NamedTuple, cast

from cryptography import x509
from cryptography.exceptions import UnsupportedAlgorithm
from cryptography.hazmat.primitives import hashes, serialization
from cryptography.hazmat.primitives.asymmetric import ec
from cryptography.hazmat.primitives.asymmetric.types import CertificateIssuerPublicKeyTypes, PrivateKeyTypes
from cryptography.x509.oid import ExtendedKeyUsageOID, NameOID

from poolwarden.contract.bundle import KeyPair

CA_LIFE = timedelta(days=3650)
CA_SUCCESSOR_JOINS = timedelta(days=365)
CA_OVERLAP = timedelta(days=180)
SERVER_LIFE = timedelta(days=90)
SERVER_RENEWAL = timedelta(days=30)
# A CA this near its end hands over even if the overlap is not complete.
_LAST_DAY = timedelta(days=1)
_CLOCK_SKEW = timedelta(minutes=5)
_MAX_COMMON_NAME = 64
_CERTIFICATE = re.compile(rb"-----BEGIN CERTIFICATE-----([^-]*)-----END CERTIFICATE-----")
_PAIR = re.compile(
    r"(-----BEGIN PRIVATE KEY-----.*?)(-----BEGIN CERTIFICATE-----.*?CERTIFICATE-----\n)", re.DOTALL
)


class _Terms(NamedTuple):
    starts: datetime
    ends: datetime
    key_id: bytes
    signer_id: bytes | None
    names: frozenset[str]


@lru_cache(maxsize=8192)
def _terms(pem: str) -> _Terms:
    certificate = x509.load_pem_x509_certificate(pem.encode())
    found = {type(extension.value): extension.value for extension in certificate.extensions}
    signer = found.get(x509.AuthorityKeyIdentifier)
    return _Terms(
        certificate.not_valid_before_utc,
        certificate.not_valid_after_utc,
        x509.SubjectKeyIdentifier.from_public_key(certificate.public_key()).digest,
        signer.key_identifier if signer else None,
        frozenset(str(name.value) for name in found.get(x509.SubjectAlternativeName, ())),
    )


def expiry(pem: str) -> datetime:
    return _terms(pem).ends


def _members(authority: str) -> list[KeyPair]:
    return [KeyPair(certificate, key) for key, certificate in _PAIR.findall(authority)]


def _pem(key: PrivateKeyTypes) -> str:
    encoding, form = serialization.Encoding.PEM, serialization.PrivateFormat.PKCS8
    return key.private_bytes(encoding, form, serialization.NoEncryption()).decode()


def _common_name(text: str) -> x509.NameAttribute[str]:
    return x509.NameAttribute(NameOID.COMMON_NAME, text[:_MAX_COMMON_NAME])


def _certify(
    subject: x509.Name,
    public_key: CertificateIssuerPublicKeyTypes,
    *,
    issuer: x509.Name,
    issuer_key: ec.EllipticCurvePrivateKey,
    now: datetime,
    life: timedelta,
    extensions: Sequence[x509.ExtensionType],
) -> str:
    builder = x509.CertificateBuilder(
        issuer, subject, public_key, x509.random_serial_number(), now - _CLOCK_SKEW, now + life
    )
    for extension in (
        x509.SubjectKeyIdentifier.from_public_key(public_key),
        x509.AuthorityKeyIdentifier.from_issuer_public_key(issuer_key.public_key()),
        *extensions,
    ):
        builder = builder.add_extension(
            extension, isinstance(extension, x509.BasicConstraints | x509.KeyUsage)
        )
    return builder.sign(issuer_key, hashes.SHA256()).public_bytes(serialization.Encoding.PEM).decode()


def renew_authority(authority: str, *, title: str, now: datetime) -> str:
    """The authority as it should be now; an empty one is created."""
    members = [member for member in _members(authority) if expiry(member.certificate) > now]
    if not members or expiry(members[-1].certificate) - now < CA_SUCCESSOR_JOINS:
        key = ec.generate_private_key(ec.SECP256R1())
        name = x509.Name([_common_name(f"{now:%Y-%m} {title}")])
        signs_only = x509.KeyUsage(True, False, False, False, False, True, True, False, False)
        extensions = [x509.BasicConstraints(ca=True, path_length=0), signs_only]
        certificate = _certify(
            name, key.public_key(), issuer=name, issuer_key=key, now=now, life=CA_LIFE, extensions=extensions
        )
        members.append(KeyPair(certificate, _pem(key)))
    return "".join(member.key + member.certificate for member in members)


def trust_bundle(authority: str) -> str:
    """The authority's certificates without its keys."""
    return "".join(member.certificate for member in _members(authority))


def _signer(authority: str, now: datetime) -> KeyPair:
    signer, *successors = _members(authority)
    for successor in successors:
        if (
            now - _terms(successor.certificate).starts > CA_OVERLAP
            or expiry(signer.certificate) - now < _LAST_DAY
        ):
            signer = successor
    return signer


def sign(
    authority: str,
    subject: x509.Name,
    public_key: CertificateIssuerPublicKeyTypes,
    *,
    now: datetime,
    life: timedelta,
    extensions: Sequence[x509.ExtensionType],
) -> str:
    signer = _signer(authority, now)
    return _certify(
        subject,
        public_key,
        issuer=x509.load_pem_x509_certificate(signer.certificate.encode()).subject,
        issuer_key=cast(
            "ec.EllipticCurvePrivateKey", serialization.load_pem_private_key(signer.key.encode(), None)
        ),
        now=now,
        life=life,
        extensions=[x509.BasicConstraints(ca=False, path_length=None), *extensions],
    )


def _alternative_name(name: str) -> x509.GeneralName:
    try:
        return x509.IPAddress(ipaddress.ip_address(name))
    except ValueError:
        return x509.DNSName(name)


def renew_server(
    current: KeyPair | None, authority: str, *, common_name: str, names: Sequence[str], now: datetime
) -> KeyPair:
    """The current certificate, or a new one if its time, its names or its signer call for it."""
    alternatives = [_alternative_name(name) for name in names]
    if current:
        terms = _terms(current.certificate)
        if (
            terms.ends - now > SERVER_RENEWAL
            and terms.names == {str(name.value) for name in alternatives}
            and terms.signer_id == _terms(_signer(authority, now).certificate).key_id
        ):
            return current
    key = ec.generate_private_key(ec.SECP256R1())
    extensions = [
        x509.SubjectAlternativeName(alternatives),
        x509.ExtendedKeyUsage([ExtendedKeyUsageOID.SERVER_AUTH]),
    ]
    subject = x509.Name([_common_name(common_name)])
    certificate = sign(authority, subject, key.public_key(), now=now, life=SERVER_LIFE, extensions=extensions)
    return KeyPair(certificate, _pem(key))


@lru_cache(maxsize=256)
def read_certificates(pem: bytes) -> str:
    """The certificates in a user's PEM, less anything around them. Raises ValueError with the cause."""
    # OpenSSL reads them, because cryptography is to refuse a serial number of 0, which Cloud SQL's CAs have.
    try:
        certificates = [base64.b64decode(body) for body in _CERTIFICATE.findall(pem)]
        ssl.SSLContext(ssl.PROTOCOL_TLS_CLIENT).load_verify_locations(cadata=b"".join(certificates))
    except (ValueError, ssl.SSLError):
        raise ValueError("holds no readable PEM certificate") from None
    return "".join(map(ssl.DER_cert_to_PEM_cert, certificates))


@lru_cache(maxsize=256)
def read_key_pair(certificate_pem: bytes, key_pem: bytes) -> KeyPair:
    """A user's certificate chain with its key. Raises ValueError with the cause."""
    chain = read_certificates(certificate_pem)
    try:
        key = serialization.load_pem_private_key(key_pem, None)
    except (ValueError, TypeError, UnsupportedAlgorithm):
        raise ValueError("has no readable, unencrypted PEM key in tls.key") from None
    if key.public_key() != x509.load_pem_x509_certificate(chain.encode()).public_key():
        raise ValueError("has a tls.key that does not belong to the first certificate in tls.crt")
    return KeyPair(chain, _pem(key))
