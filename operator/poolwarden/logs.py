"""Logging for every process, as text or JSON."""

import json
import logging
import os
from datetime import UTC, datetime

import msgspec


class _JsonFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        entry = {
            "time": datetime.fromtimestamp(record.created, UTC),
            "level": record.levelname.lower(),
            "logger": record.name,
            "message": super().format(record),
            **getattr(record, "fields", {}),
        }
        return msgspec.json.encode(entry).decode()


class _TextFormatter(logging.Formatter):
    def format(self, record: logging.LogRecord) -> str:
        # A value may come from any client, so it is quoted and has no control character.
        pairs = (f" {name}={json.dumps(value)}" for name, value in getattr(record, "fields", {}).items())
        return super().format(record) + "".join(pairs)


def set_level(level: str) -> None:
    logging.getLogger("poolwarden").setLevel(level.upper())


def configure() -> None:
    handler = logging.StreamHandler()
    if os.environ.get("POOLWARDEN_LOG_FORMAT") == "json":
        handler.setFormatter(_JsonFormatter())
    else:
        handler.setFormatter(_TextFormatter("%(asctime)s %(levelname)s %(name)s: %(message)s"))
    # Libraries stay at WARNING: below it they print whole objects and requests.
    logging.basicConfig(handlers=[handler], level=logging.WARNING)
    set_level(os.environ.get("POOLWARDEN_LOG_LEVEL", "info"))
