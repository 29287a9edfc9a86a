"""Writes and reads the messages that follow a startup packet.

The formats are in PostgreSQL's manual, under "Frontend/Backend Protocol: Message Formats".
"""

from collections.abc import Sequence
from typing import Final

HEADER: Final = 5

# What a client sends.
BIND: Final = 66
CLOSE: Final = 67
DESCRIBE: Final = 68
EXECUTE: Final = 69
FUNCTION_CALL: Final = 70
FLUSH: Final = 72
PARSE: Final = 80
QUERY: Final = 81
SYNC: Final = 83
TERMINATE: Final = 88
COPY_FAIL: Final = 102
PASSWORD: Final = 112
# The first byte of a Describe or Close that is about a statement and not a portal.
OF_STATEMENT: Final = 83

# What both send.
COPY_DONE: Final = 99
COPY_DATA: Final = 100

# What a server sends.
PARSE_COMPLETE: Final = 49
BIND_COMPLETE: Final = 50
CLOSE_COMPLETE: Final = 51
NOTIFICATION: Final = 65
COMMAND_COMPLETE: Final = 67
DATA_ROW: Final = 68
ERROR: Final = 69
COPY_IN: Final = 71
EMPTY_QUERY: Final = 73
BACKEND_KEY: Final = 75
AUTHENTICATION: Final = 82
PARAMETER_STATUS: Final = 83
ROW_DESCRIPTION: Final = 84
COPY_BOTH: Final = 87
READY: Final = 90
NO_DATA: Final = 110
PORTAL_SUSPENDED: Final = 115
PARAMETER_DESCRIPTION: Final = 116

# The transaction status in a ReadyForQuery.
IDLE: Final = 73
FAILED: Final = 69

# The codes of an Authentication message.
AUTHENTICATED: Final = 0
ASK_CLEARTEXT: Final = 3
ASK_MD5: Final = 5
ASK_SASL: Final = 10
SASL_CONTINUE: Final = 11
SASL_FINAL: Final = 12


class Malformed(ValueError):
    """Bytes that are not the protocol."""


def length_at(data: bytes, at: int) -> int:
    return data[at] << 24 | data[at + 1] << 16 | data[at + 2] << 8 | data[at + 3]


def string_end(data: bytes, start: int, end: int) -> int:
    found = data.find(b"\0", start, end)
    if found < 0:
        raise Malformed("invalid string in message")
    return found


def message(kind: bytes, body: bytes = b"") -> bytes:
    return kind + (len(body) + 4).to_bytes(4, "big") + body


SYNC_MESSAGE: Final = message(b"S")
FLUSH_MESSAGE: Final = message(b"H")
TERMINATE_MESSAGE: Final = message(b"X")
READY_MESSAGE: Final = message(b"Z", b"I")
PARSE_COMPLETE_MESSAGE: Final = message(b"1")
NO_DATA_MESSAGE: Final = message(b"n")


def query(sql: bytes) -> bytes:
    return message(b"Q", sql + b"\0")


def parse(name: bytes, sql: bytes, types: bytes = b"\0\0") -> bytes:
    """`types` is a count and that many type ids, as in a ParameterDescription."""
    return message(b"P", b"".join([name, b"\0", sql, b"\0", types]))


def describe(name: bytes) -> bytes:
    return message(b"D", b"S" + name + b"\0")


def close(name: bytes) -> bytes:
    return message(b"C", b"S" + name + b"\0")


def run(name: bytes, values: Sequence[bytes] = (), portal: bytes = b"") -> bytes:
    """A Bind and an Execute. Values and results are in binary format."""
    given = b"".join([len(value).to_bytes(4, "big") + value for value in values])
    bind = portal + b"\0" + name + b"\0\0\1\0\1" + len(values).to_bytes(2, "big") + given + b"\0\1\0\1"
    return message(b"B", bind) + message(b"E", portal + b"\0\0\0\0\0")


def authentication(code: int, data: bytes = b"") -> bytes:
    return message(b"R", code.to_bytes(4, "big") + data)


def parameter_status(name: bytes, value: bytes) -> bytes:
    return message(b"S", name + b"\0" + value + b"\0")


def values_at(data: bytes, at: int) -> list[bytes | None]:
    """A count and that many values, as a DataRow and a Bind have them."""
    values: list[bytes | None] = []
    count = int.from_bytes(data[at : at + 2], "big")
    at += 2
    for _ in range(count):
        size = int.from_bytes(data[at : at + 4], "big", signed=True)
        at += 4 + max(size, 0)
        if at > len(data):
            raise Malformed("insufficient data left in message")
        values.append(None if size < 0 else data[at - size : at])
    return values


def bound_values(after_names: bytes) -> list[bytes | None]:
    """The values of a Bind, given what follows its two names."""
    return values_at(after_names, 2 + 2 * int.from_bytes(after_names[:2], "big"))


def row_shape(description: bytes) -> bytes:
    """Each column's name, type and modifier: what equalRowTypes in PostgreSQL's tupdesc.c compares."""
    parts, at = [description[:2]], 2
    while at < len(description):
        end = string_end(description, at, len(description)) + 1
        parts += [description[at:end], description[end + 6 : end + 10], description[end + 12 : end + 16]]
        at = end + 18
    return b"".join(parts)
