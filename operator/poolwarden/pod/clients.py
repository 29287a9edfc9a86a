"""Each client of the pod, for `poolwarden clients`."""

import asyncio
import time

from poolwarden.contract.snapshot import Client
from poolwarden.engine.engine import Engine
from poolwarden.engine.roster import Member
from poolwarden.protocol import messages
from poolwarden.protocol.startup import printable

_AT_A_TIME = 200
# The words are those of pg_stat_activity.
_STATES = {messages.IDLE: "idle", messages.FAILED: "idle in transaction (aborted)"}


def _describe(member: Member, now: float) -> Client:
    client, conversation, entry = member.client, member.client.conversation, member.entry
    state = "active" if conversation.is_running() else _STATES.get(conversation.status, "idle in transaction")
    backend, pin = client.backend or client.last_backend(), conversation.state.pin()
    return Client(
        address=member.address,
        user=printable(entry.key.user),
        database=printable(entry.key.database),
        application=member.application,
        account=member.account,
        state="waiting" if client.is_waiting else state,
        state_seconds=round(max(0, now - client.active_at), 3),
        seconds=round(now - member.joined_at, 3),
        pin=pin[0] if pin else "session" if conversation.is_session and client.backend else "",
        server=str(entry.upstream.monitor.server) if entry.upstream.monitor else "",
        backend=backend.state.pid if backend and not backend.wire.is_closed else None,
    )


async def clients(engine: Engine) -> list[Client]:
    members, found = [m for m in engine.roster.by_key.values() if not m.entry.key.is_probe], []
    for start in range(0, len(members), _AT_A_TIME):
        now = time.monotonic()
        found += [_describe(m, now) for m in members[start : start + _AT_A_TIME] if not m.client.is_gone]
        # Queries go on in between.
        await asyncio.sleep(0)
    return found
