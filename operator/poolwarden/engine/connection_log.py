"""spec.log.connections: a line for each login and each disconnection."""

import logging
import time

from poolwarden.engine.roster import Member
from poolwarden.protocol import errors, messages
from poolwarden.protocol.startup import printable

log = logging.getLogger("poolwarden.connections")
# These lines have a switch of their own, whatever the level.
log.setLevel(logging.INFO)


def _who(member: Member) -> dict[str, object]:
    key = member.entry.key
    return {
        "user": printable(key.user),
        "database": printable(key.database),
        "address": member.address,
        "port": member.port,
        "application": member.application,
        "method": member.method,
        "identity": member.account,
    }


def logged_in(member: Member) -> None:
    log.info("login", extra={"fields": _who(member)})


def disconnected(member: Member, error: bytes) -> None:
    reason = errors.field(error[messages.HEADER :], b"M") or "the connection closed"
    fields = _who(member) | {"seconds": round(time.monotonic() - member.joined_at, 3), "reason": reason}
    log.info("disconnection", extra={"fields": fields})
