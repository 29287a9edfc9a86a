"""Describes a row of pg_stat_activity."""

import re

from poolwarden.cli import words
from poolwarden.cli.diagnosis.scene import Scene
from poolwarden.contract.report import Transaction
from poolwarden.contract.snapshot import Backend, Link

_LONGEST_QUERY = 160
# Comments and quoted names come first, so that an apostrophe in one opens no string. The text may be cut off.
_TOKEN = re.compile(
    r"""(?P<comment>--[^\n]*|/\*.*?(?:\*/|\Z))|(?P<kept>"[^"]*"|\$\d+)"""
    r"|\b[eE]'(?:[^'\\]|\\.|'')*\\?'?|'(?:[^']|'')*'?|(?P<tag>\$(?:[^\W\d]\w*)?\$).*?(?:(?P=tag)|\Z)"
    r"|(?P<number>(?<![\w$])\.?\d(?:[eE][+-]\d|[\w.])*)",
    re.DOTALL,
)


def _masked(token: re.Match[str]) -> str:
    return token["kept"] or ("/*…*/" if token["comment"] else "…" if token["number"] else "'…'")


def without_values(query: str) -> str:
    """A string may be a password and a number a card's, and this output gets pasted into chats."""
    return " ".join(_TOKEN.sub(_masked, query).split())


def is_idle_in_transaction(backend: Backend) -> bool:
    return (backend.state or "").startswith("idle in transaction")


def _shown(query: str) -> str:
    query = without_values(query)
    return query[:_LONGEST_QUERY] + "…" * (len(query) > _LONGEST_QUERY)


def describe_pin(link: Link) -> str:
    who = words.backend(Transaction(link.user, link.database, link.pid, link.application), link.address)
    return f"{who.replace('backend', 'Backend', 1)}: pinned ({link.pin}) by: {_shown(link.pinned_by)}"


def describe(scene: Scene, quota: str, backend: Backend) -> str:
    link = next((h.link for h in scene.holders if (h.link.quota, h.link.pid) == (quota, backend.pid)), None)
    who = Transaction(backend.user or "?", backend.database or "?", backend.pid, backend.application or "")
    text = words.backend(who, link.address if link else "").replace("backend", "Backend", 1)
    if backend.state is None:
        return f"{text}: its state is hidden."
    state = "waiting for a lock" if backend.blocked_by else backend.state
    text += f": {state} for {words.duration(max(0, backend.state_seconds or 0))}"
    if query := _shown(backend.query or ""):
        return f"{text}, {'in' if backend.state == 'active' else 'after'}: {query}"
    return f"{text}."
