"""ErrorResponse messages, and the SQLSTATEs that the pooler gives or acts on."""

from typing import Final

from poolwarden.protocol.messages import message

CONNECTION_FAILURE: Final = "08006"
PROTOCOL_VIOLATION: Final = "08P01"
FEATURE_NOT_SUPPORTED: Final = "0A000"
IDLE_IN_TRANSACTION: Final = "25P03"
UNKNOWN_STATEMENT: Final = "26000"
NOT_AUTHORIZED: Final = "28000"
BAD_PASSWORD: Final = "28P01"
UNKNOWN_DATABASE: Final = "3D000"
NO_PRIVILEGE: Final = "42501"
OUT_OF_RESOURCES: Final = "53000"
TOO_MANY_CONNECTIONS: Final = "53300"
LIMIT_EXCEEDED: Final = "54000"
CANCELED: Final = "57014"
SHUTDOWN: Final = "57P01"
TRY_LATER: Final = "57P03"
IDLE_TIMEOUT: Final = "57P05"
INTERNAL_ERROR: Final = "XX000"


def _body(severity: str, sqlstate: str, text: str, routine: str = "") -> bytes:
    source = f"R{routine}\0" if routine else ""
    text = text.replace("\0", "")
    return f"S{severity}\0V{severity}\0C{sqlstate}\0M{text}\0{source}\0".encode(errors="replace")


def error(sqlstate: str, text: str, routine: str = "") -> bytes:
    return message(b"E", _body("ERROR", sqlstate, text, routine))


def fatal(sqlstate: str, text: str) -> bytes:
    return message(b"E", _body("FATAL", sqlstate, text))


def field(body: bytes, code: bytes) -> str:
    for part in body.split(b"\0"):
        if part.startswith(code):
            return part[1:].decode(errors="replace")
    return ""


def is_fatal(body: bytes) -> bool:
    return field(body, b"V") in ("FATAL", "PANIC")


class Refused(ConnectionError):
    """An ErrorResponse: one that a server sent, or one for a client that is turned away."""

    def __init__(self, sqlstate: str, text: str, body: bytes = b"") -> None:
        super().__init__(text)
        self.sqlstate = sqlstate
        self.message = message(b"E", body) if body else fatal(sqlstate, text)


def refusal(body: bytes) -> Refused:
    return Refused(field(body, b"C"), field(body, b"M"), body)
