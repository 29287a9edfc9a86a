"""Where a busy client can be closed with the least harm, when its pod stops.

A pool that pings takes a failed ping in its stride, but an error just after the ping reaches the application.
So a client is closed at a ping if it sends one. Failing that it is closed at the request that follows a
transaction block, which is where any pool's ping is, whatever its text. It is never closed at a pool's reset
query, because asyncpg reports that error from a transaction that has committed.
"""

import re
from typing import Final

from poolwarden.engine.session.conversation import Conversation
from poolwarden.protocol import messages

# How hard the pooler tries. Each stage includes those before it.
STAYS: Final = 0
AT_A_PING: Final = 1
AFTER_A_BLOCK: Final = 2
AT_ANY_REQUEST: Final = 3
AT_ONCE: Final = 4

_LOOKED_AT: Final = 300
_NOTHING: Final = rb"(?:[\s;]|--[^\n]*+|/\*.*?\*/)*+"
_EMPTY: Final = re.compile(_NOTHING, re.DOTALL)
_PING: Final = re.compile(
    _NOTHING + rb"(?:select\s+1(?:\s+as\s+\w+)?" + _NOTHING + rb")?", re.DOTALL | re.IGNORECASE
)
_RESET: Final = re.compile(rb"\b(?:reset|discard|deallocate|unlisten)\s|^\s*rollback\b", re.IGNORECASE)


def _next_sql(conversation: Conversation) -> bytes | None:
    """The text of the request that the client has just begun, where that shows."""
    data = conversation.unsent
    parts = data[messages.HEADER : _LOOKED_AT].split(b"\0")
    if data[0] == messages.QUERY and len(parts) > 1:
        return parts[0]
    if data[0] == messages.PARSE and len(parts) > 2:
        return parts[1]
    if data[0] == messages.BIND and len(parts) > 2 and parts[1] in conversation.statements.named:
        return conversation.statements.named[parts[1]].sql[:_LOOKED_AT]
    return b"" if data[0] == messages.SYNC else None


def is_a_good_moment(conversation: Conversation, stage: int) -> bool:
    """Call it when a request has arrived from a client that has none running."""
    sql = _next_sql(conversation)
    if conversation.status != messages.IDLE:
        # SQLAlchemy pings asyncpg inside a transaction, which then holds nothing but its BEGIN.
        return (
            conversation.commands == 1
            and sql is not None
            and len(sql) > 0
            and _EMPTY.fullmatch(sql) is not None
        )
    if sql is not None and _PING.fullmatch(sql):
        return True
    if sql is not None and _RESET.search(sql):
        conversation.was_just_reset = True
        return False
    follows_work = conversation.was_in_block or conversation.was_just_reset
    conversation.was_just_reset = False
    return stage >= AT_ANY_REQUEST or (stage == AFTER_A_BLOCK and follows_work)
