"""What one client has made of its session: the settings that follow it, and the state that pins it."""

from typing import Final

from poolwarden.engine.session import hints as hinting
from poolwarden.engine.session.hints import Hints

PIN_REASONS: Final = {
    hinting.LOCK: "advisory_lock",
    hinting.TEMPORARY: "temporary_object",
    hinting.LISTEN: "listen",
    hinting.CURSOR: "held_cursor",
    hinting.PREPARED: "sql_prepare",
    hinting.UNREADABLE_SETTING: "unreadable_setting",
    hinting.LIBRARY: "library_state",
}
_PIN_COMMANDS: Final = {
    hinting.LOCK: "pg_advisory_lock",
    hinting.TEMPORARY: "CREATE TEMPORARY",
    hinting.LISTEN: "LISTEN",
    hinting.CURSOR: "DECLARE WITH HOLD",
    hinting.PREPARED: "PREPARE",
    hinting.UNREADABLE_SETTING: "SET",
    hinting.LIBRARY: "LOAD, setseed or dblink_connect",
}
_UNASKABLE: Final = hinting.UNREADABLE_SETTING | hinting.LIBRARY
_PINNING: Final = hinting.VISIBLE_PINS | _UNASKABLE
# RESET ALL leaves these.
ROLE_SETTINGS: Final = ("session_authorization", "role")
_SHOWN: Final = 300

Settings = dict[str, bytes]


class Cause:
    """The statement that raised a suspicion."""

    def __init__(self, command: str, sql: bytes) -> None:
        self.command = command
        self.sql = sql


class SessionState:
    def __init__(self, startup: Settings) -> None:
        # These two are replaced and never changed, so that one comparison of identity tells of any change.
        self.startup = startup
        self.settings = startup
        # The kinds of state to ask the server about when the transaction ends, and those that it has confirmed.
        self.suspected = Hints()
        self.pins = 0
        self.causes: dict[int, Cause] = {}
        # A RESET goes back to the server's default and not to the startup value, which must then be set again:
        # all of them after a reset that is known to have committed, and otherwise these where they were reset.
        self.needs_replay = False
        self.to_restore: set[str] = set()
        # A SET that is known to change nothing, because the settings are as it left them.
        self.repeated_set = b""

    def suspect(self, hints: Hints, sql: bytes) -> None:
        flags = hints.flags & hinting.STATE
        if not flags:
            return
        self.suspected.add(hints)
        self.suspected.resets.clear()
        flags |= self.suspected.flags & _UNASKABLE
        if flags & hinting.SETTINGS:
            self.repeated_set = b""
        if flags & _PINNING & ~self.pins:
            for flag, command in _PIN_COMMANDS.items():
                if flags & flag and not self.pins & flag:
                    self.causes[flag] = Cause(hints.source or command, sql[:_SHOWN])
        self.pins |= flags & _UNASKABLE
        self.suspected.flags &= hinting.SETTINGS | hinting.VISIBLE_PINS

    def note_resets(self, names: set[str]) -> None:
        for name in self.startup:
            if name in names or (hinting.EVERY_SETTING in names and name not in ROLE_SETTINGS):
                self.to_restore.add(name)

    def reset_all(self) -> None:
        """A RESET ALL has committed, and nothing has run since."""
        roles = {name: self.settings[name] for name in ROLE_SETTINGS if name in self.settings}
        self.settings = self.startup | roles if roles else self.startup
        self.suspected.names.intersection_update(ROLE_SETTINGS)
        self.suspected.flags &= ~hinting.ANY_SETTING if self.suspected.names else ~hinting.SETTINGS
        self.pins &= ~hinting.UNREADABLE_SETTING
        self.to_restore.intersection_update(ROLE_SETTINGS)
        self.needs_replay = len(self.startup) > 0
        self.repeated_set = b""

    def discard_all(self) -> None:
        self.settings, self.suspected, self.repeated_set = self.startup, Hints(), b""
        self.pins &= hinting.LIBRARY
        self.to_restore = self.startup.keys() & ROLE_SETTINGS
        self.needs_replay = len(self.startup) > 0

    def pin(self) -> tuple[str, Cause] | None:
        """The first reason why the client is pinned."""
        for flag, reason in PIN_REASONS.items():
            if self.pins & flag:
                return reason, self.causes.get(flag) or Cause(_PIN_COMMANDS[flag], b"")
        return None
