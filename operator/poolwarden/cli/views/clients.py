"""One line for each client."""

from collections.abc import Sequence

import msgspec

from poolwarden.api.base import Json
from poolwarden.cli import words
from poolwarden.cli.live.clients import Row
from poolwarden.cli.terminal import printable

_HEADINGS = (
    "ADDRESS",
    "POD",
    "USER",
    "DATABASE",
    "APPLICATION",
    "STATE",
    "FOR",
    "PIN",
    "BACKEND",
    "POOLER POD",
)


def as_json(row: Row) -> Json:
    fields = msgspec.structs.asdict(row.client)
    fields["stateSeconds"] = fields.pop("state_seconds")
    return fields | {"pod": row.pod, "poolerPod": row.pooler_pod}


def _cells(row: Row) -> list[str]:
    client = row.client
    who = client.address, row.pod, client.user, client.database, client.application
    doing = client.state, words.duration(client.state_seconds), client.pin, str(client.backend or "")
    return [printable(cell) or "-" for cell in (*who, *doing, row.pooler_pod)]


def as_text(rows: Sequence[Row]) -> str:
    """A table of rich would take seconds for a pod's 5,000 clients."""
    lines = [_HEADINGS, *map(_cells, rows)]
    layout = "  ".join(f"{{:{max(map(len, column))}}}" for column in zip(*lines, strict=True))
    return "\n".join(layout.format(*line).rstrip() for line in lines)
