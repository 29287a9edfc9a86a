"""SCRAM-SHA-256 with channel binding (RFC 5802, 7677 and 5929), both sides, as PostgreSQL does it.

scramp would not do: it cannot log in with keys taken from a client's proof, and it lacks PostgreSQL's
fallback for passwords that SASLprep refuses.
"""

import hashlib
import hmac
import re
import secrets
import stringprep
import unicodedata
from base64 import b64decode, b64encode
from collections.abc import Sequence
from functools import lru_cache
from typing import NamedTuple

from asn1crypto.x509 import Certificate

from poolwarden.protocol.messages import Malformed

PLAIN = b"SCRAM-SHA-256"
PLUS = b"SCRAM-SHA-256-PLUS"
ITERATIONS = 4096
_MAX_ITERATIONS = 10_000_000
_BOUND = b"p=tls-server-end-point,,"
_B64 = rb"((?:[A-Za-z0-9+/]{4})*(?:[A-Za-z0-9+/]{2}==|[A-Za-z0-9+/]{3}=)?)"
_KEY = rb"([A-Za-z0-9+/]{43}=)"
_NONCE = rb"r=([\x21-\x2b\x2d-\x7e]+)"
_VERIFIER = re.compile(rb"SCRAM-SHA-256\$([1-9]\d{0,8}):%b\$%b:%b" % (_B64, _KEY, _KEY))
_CLIENT_FIRST = re.compile(rb"([ny],,|%b)(n=[^,]*,%b(?:,.*)?)" % (_BOUND, _NONCE), re.DOTALL)
_SERVER_FIRST = re.compile(rb"%b,s=%b,i=([1-9]\d{0,8})" % (_NONCE, _B64))
_CLIENT_FINAL = re.compile(rb"(c=%b,%b(?:,.*)?),p=%b" % (_B64, _NONCE, _KEY), re.DOTALL)
_PROHIBITED = (
    *(stringprep.in_table_a1, stringprep.in_table_c12, stringprep.in_table_c21_c22, stringprep.in_table_c3),
    *(stringprep.in_table_c4, stringprep.in_table_c5, stringprep.in_table_c6, stringprep.in_table_c7),
    *(stringprep.in_table_c8, stringprep.in_table_c9),
)


class Keys(NamedTuple):
    """All that a login needs, for one salt."""

    client: bytes
    server: bytes

    def __repr__(self) -> str:
        return "Keys()"


class Verifier(NamedTuple):
    """What a server stores. It checks a proof, and cannot make one."""

    iterations: int
    salt: bytes
    stored_key: bytes
    server_key: bytes

    def __repr__(self) -> str:
        return "Verifier()"


def _normalized(password: bytes) -> bytes:
    # Bytes that are not UTF-8 become surrogates, which are prohibited.
    text = password.decode(errors="surrogateescape")
    text = "".join(
        " " if stringprep.in_table_c12(c) else "" if stringprep.in_table_b1(c) else c for c in text
    )
    if not text or any(prohibited(c) for c in text for prohibited in _PROHIBITED):
        return password
    right_to_left = [stringprep.in_table_d1(c) for c in text]
    if any(right_to_left) and (
        any(map(stringprep.in_table_d2, text)) or not (right_to_left[0] and right_to_left[-1])
    ):
        return password
    return unicodedata.normalize("NFKC", text).encode()


def derive_keys(password: bytes, salt: bytes, iterations: int) -> Keys:
    """Takes milliseconds, so it must not run on the loop."""
    salted = hashlib.pbkdf2_hmac("sha256", _normalized(password), salt, iterations)
    return Keys(hmac.digest(salted, b"Client Key", "sha256"), hmac.digest(salted, b"Server Key", "sha256"))


def verifier_of(keys: Keys, salt: bytes, iterations: int) -> Verifier:
    return Verifier(iterations, salt, hashlib.sha256(keys.client).digest(), keys.server)


def read_verifier(stored: bytes) -> Verifier | None:
    match = _VERIFIER.fullmatch(stored)
    return Verifier(int(match[1]), *map(b64decode, match.groups()[1:])) if match else None


@lru_cache(maxsize=64)
def end_point(certificate: bytes) -> bytes:
    """The channel binding data of a DER certificate. It is empty if the signature names no hash."""
    try:
        parsed = Certificate.load(certificate)
        if parsed.signature_algo in ("ed25519", "ed448"):
            return b""
        name = parsed.hash_algo
        return hashlib.new("sha256" if name in ("md5", "sha1") else name, certificate).digest()
    except ValueError:
        return b""


def _xor(left: bytes, right: bytes) -> bytes:
    return (int.from_bytes(left) ^ int.from_bytes(right)).to_bytes(len(left))


def _outcome(server_key: bytes, transcript: bytes) -> bytes:
    return b"v=" + b64encode(hmac.digest(server_key, transcript, "sha256"))


def _channel(header: bytes, binding: bytes) -> bytes:
    return b64encode(header + binding if header == _BOUND else header)


class ClientExchange:
    def __init__(self, offered: Sequence[bytes], binding: bytes) -> None:
        is_bound = bool(binding) and PLUS in offered
        if not is_bound and PLAIN not in offered:
            raise Malformed("it offers no kind of SASL that the pooler has")
        self._mechanism = PLUS if is_bound else PLAIN
        # With "y", a server that did offer binding notices that somebody has removed the offer.
        self._header = _BOUND if is_bound else b"y,," if binding else b"n,,"
        self._binding = binding
        self._nonce = b64encode(secrets.token_bytes(18))
        self._transcript = b"n=,r=" + self._nonce
        self._expected = b""

    def first(self) -> bytes:
        data = self._header + self._transcript
        return self._mechanism + b"\0" + len(data).to_bytes(4) + data

    def read_challenge(self, challenge: bytes) -> tuple[bytes, int]:
        """Returns the salt and the number of iterations."""
        match = _SERVER_FIRST.fullmatch(challenge)
        if not match or not match[1].startswith(self._nonce) or int(match[3]) > _MAX_ITERATIONS:
            raise Malformed("its SCRAM challenge is not valid")
        self._nonce = match[1]
        self._transcript += b"," + challenge
        return b64decode(match[2]), int(match[3])

    def final(self, keys: Keys) -> bytes:
        answer = b"c=%b,r=%b" % (_channel(self._header, self._binding), self._nonce)
        transcript = self._transcript + b"," + answer
        signature = hmac.digest(hashlib.sha256(keys.client).digest(), transcript, "sha256")
        self._expected = _outcome(keys.server, transcript)
        return answer + b",p=" + b64encode(_xor(keys.client, signature))

    def confirm(self, outcome: bytes) -> None:
        if not self._expected or not hmac.compare_digest(outcome, self._expected):
            raise Malformed("its SCRAM signature is wrong")


class ServerExchange:
    def __init__(self, verifier: Verifier, binding: bytes) -> None:
        self._verifier = verifier
        self._binding = binding
        self._header = self._nonce = self._transcript = b""

    def offer(self) -> bytes:
        return (PLUS + b"\0" if self._binding else b"") + PLAIN + b"\0\0"

    def challenge(self, first: bytes) -> bytes:
        mechanism, _, rest = first.partition(b"\0")
        match = _CLIENT_FIRST.fullmatch(rest, 4)
        if not match or int.from_bytes(rest[:4]) != len(rest) - 4:
            raise Malformed("malformed SCRAM message")
        self._header = match[1]
        headers = {PLUS: (_BOUND,), PLAIN: (b"n,,",)} if self._binding else {PLAIN: (b"n,,", b"y,,")}
        if self._header not in headers.get(mechanism, ()):
            raise Malformed("SCRAM channel binding negotiation error")
        self._nonce = match[3] + b64encode(secrets.token_bytes(18))
        challenge = b"r=%b,s=%b,i=%d" % (
            self._nonce,
            b64encode(self._verifier.salt),
            self._verifier.iterations,
        )
        self._transcript = match[2] + b"," + challenge
        return challenge

    def verify(self, final: bytes) -> tuple[Keys, bytes] | None:
        """The client's keys and the last message for it, or None if its password is wrong."""
        match = _CLIENT_FINAL.fullmatch(final)
        if not match or match[3] != self._nonce:
            raise Malformed("malformed SCRAM message")
        if match[2] != _channel(self._header, self._binding):
            raise Malformed("SCRAM channel binding check failed")
        verifier, transcript = self._verifier, self._transcript + b"," + match[1]
        client_key = _xor(b64decode(match[4]), hmac.digest(verifier.stored_key, transcript, "sha256"))
        if not hmac.compare_digest(hashlib.sha256(client_key).digest(), verifier.stored_key):
            return None
        return Keys(client_key, verifier.server_key), _outcome(verifier.server_key, transcript)
