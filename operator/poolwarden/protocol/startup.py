"""A connection's first packet. Whatever two parsers could read differently is refused, and nothing is repaired."""

import re
import struct
from collections.abc import Mapping
from typing import NamedTuple

from poolwarden.protocol.errors import FEATURE_NOT_SUPPORTED, NOT_AUTHORIZED, PROTOCOL_VIOLATION, Refused
from poolwarden.protocol.messages import message

HEADER = 8
PROTOCOL_3 = 3 << 16
LATEST_PROTOCOL = PROTOCOL_3 + 2
CANCEL_CODE = 80877102
SSL_CODE = 80877103
GSS_CODE = 80877104
SSL_REQUEST = struct.pack("!II", 8, SSL_CODE)
# These are PostgreSQL's own limits.
MAX_PACKET = 10000
MAX_NAME = 63
_CANCEL_SIZES = range(16, 269)

_EXTENSION = b"_pq_."
_FALSE = (b"0", b"f", b"false", b"n", b"no", b"off")
_WORD = re.compile(rb"(?:\\.|[^\s\\])+", re.DOTALL)
_ESCAPE = re.compile(rb"\\(.)", re.DOTALL)

Parameters = tuple[tuple[bytes, bytes], ...]


class Startup(NamedTuple):
    user: str
    database: str
    version: int
    # Settings by their lower-case names, from the packet and from its options.
    settings: dict[bytes, bytes]
    # What only a startup packet can ask for: replication, and options that are not settings.
    fixed: Parameters
    # Protocol extensions, of which none is supported.
    extensions: tuple[bytes, ...]

    @property
    def is_replication(self) -> bool:
        return any(name == b"replication" for name, _ in self.fixed)


class Cancel(NamedTuple):
    key: bytes


def to_name(raw: bytes) -> str:
    """A role's or a database's name is bytes in no known encoding, and this keeps each of them."""
    return raw[:MAX_NAME].decode(errors="surrogateescape")


def from_name(name: str) -> bytes:
    return name.encode(errors="surrogateescape")


def printable(name: str) -> str:
    return from_name(name).decode(errors="replace")


def packet(user: str, database: str, parameters: Parameters = ()) -> bytes:
    pairs = ((b"user", from_name(user)), (b"database", from_name(database)), *parameters)
    return message(b"", struct.pack("!I", PROTOCOL_3) + b"".join(b"%b\0%b\0" % p for p in pairs) + b"\0")


def cancel_packet(key: bytes) -> bytes:
    return message(b"", struct.pack("!I", CANCEL_CODE) + key)


def negotiation(startup: Startup) -> bytes:
    """A NegotiateProtocolVersion, if the client has asked for more than there is."""
    if startup.version <= LATEST_PROTOCOL and not startup.extensions:
        return b""
    counts = struct.pack("!II", min(startup.version, LATEST_PROTOCOL), len(startup.extensions))
    return message(b"v", counts + b"".join(name + b"\0" for name in startup.extensions))


def read_header(header: bytes) -> tuple[int, int]:
    """The request's code, and how many bytes follow the header."""
    size, code = struct.unpack("!II", header)
    if code in (SSL_CODE, GSS_CODE):
        fits = size == HEADER
    elif code == CANCEL_CODE:
        fits = size in _CANCEL_SIZES
    elif code >> 16 == 3:
        fits = HEADER < size <= MAX_PACKET
    else:
        raise Refused(FEATURE_NOT_SUPPORTED, "this port speaks version 3 of the PostgreSQL protocol only")
    if not fits:
        raise Refused(
            PROTOCOL_VIOLATION, f"the first packet has a bad length; the most is {MAX_PACKET} bytes"
        )
    return code, size - HEADER


def _option_settings(options: bytes) -> dict[bytes, bytes] | None:
    """None if there is more in them than settings. The syntax is that of pg_split_opts in postinit.c."""
    words = iter(_ESCAPE.sub(rb"\1", word) for word in _WORD.findall(options))
    settings = {}
    for word in words:
        if not word.startswith((b"-c", b"--")):
            return None
        name, equals, value = (next(words, b"") if word == b"-c" else word[2:]).partition(b"=")
        if not (name and equals):
            return None
        settings[name.replace(b"-", b"_").lower()] = value
    return settings


def _pairs(body: bytes) -> Mapping[bytes, bytes]:
    fields = body.split(b"\0")
    names, values = fields[:-2:2], fields[1:-2:2]
    if fields[-2:] != [b"", b""] or len(names) != len(values) or not all(names):
        raise Refused(PROTOCOL_VIOLATION, "the startup packet is not a list of names and values")
    if names.count(b"user") > 1 or names.count(b"database") > 1:
        raise Refused(PROTOCOL_VIOLATION, "the startup packet repeats the user or the database")
    # Of any other name the last value counts, as in PostgreSQL.
    return dict(zip(names, values, strict=True))


def parse(version: int, body: bytes) -> Startup:
    given = dict(_pairs(body))
    if not (user := given.pop(b"user", b"")):
        raise Refused(NOT_AUTHORIZED, "the startup packet names no user")
    database = given.pop(b"database", b"") or user
    fixed = []
    if (replication := given.pop(b"replication", b"off")).lower() not in _FALSE:
        fixed.append((b"replication", replication))
    options = given.pop(b"options", b"")
    if (settings := _option_settings(options)) is None:
        settings = {}
        fixed.append((b"options", options))
    extensions = tuple(name for name in given if name.startswith(_EXTENSION))
    settings |= {name.lower(): value for name, value in given.items() if name not in extensions}
    return Startup(to_name(user), to_name(database), version, settings, tuple(fixed), extensions)
