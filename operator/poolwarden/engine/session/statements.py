"""A client's prepared statements, and the copies of them that server connections hold.

A statement belongs to its client. A copy serves any client whose statement has the same text, the same
parameter types and the same columns, and was parsed under the same settings. PostgreSQL keeps the columns of a
copy fixed, so after a migration it is the server that refuses one which has gone stale.
"""

import hashlib
import itertools
import secrets
from typing import Final

from poolwarden.engine.session.hints import NO_HINTS, PLAIN, Hints

# The random part keeps a client's own names apart from the pooler's.
PREFIX: Final = f"poolwarden_{secrets.token_hex(3)}_".encode()

MIB: Final = 1 << 20
MOST_IN_A_STATEMENT: Final = 16 * MIB
MOST_FOR_A_CLIENT: Final = 64 * MIB
MOST_FOR_ALL: Final = 256 * MIB
# A client may keep this much even when all together have reached their limit, so that only the greedy meet it.
ALWAYS_FOR_A_CLIENT: Final = 64 * 1024
_MOST_ON_A_SERVER: Final = 32 * MIB
_OVERHEAD: Final = 256
# No two copies in the pod have one name.
_NUMBERS: Final = itertools.count(1)


class Statement:
    def __init__(self, sql: bytes, types: bytes) -> None:
        self.sql = sql
        # The parameter types as the client declared them and, once it is described, as the server resolved them.
        self.types = types
        # The columns, once described. They are empty for a statement that returns no rows.
        self.shape: bytes | None = None
        # The columns of an unnamed statement that only the client has described, as the server sent them.
        self.seen_columns: bytes | None = None
        # What its copies are filed under. It is private to this statement until that is described.
        self.key = b""
        self.hints: Hints = NO_HINTS
        self.hints_version = -1
        self.opening = PLAIN
        self.is_kept = False
        # False for one that was too large to hold, of which `sql` is only the beginning.
        self.is_whole = True


def shared_key(statement: Statement, context: bytes) -> bytes:
    digest = hashlib.blake2b(digest_size=20)
    for part in (statement.sql, statement.types, statement.shape or b"", context):
        digest.update(len(part).to_bytes(4, "big"))
        digest.update(part)
    return digest.digest()


class Texts:
    """The text of every statement of the pod's clients, held once however many have prepared it."""

    def __init__(self) -> None:
        self.size = 0
        self._texts: dict[bytes, bytes] = {}
        self._counts: dict[bytes, int] = {}

    def keep(self, sql: bytes) -> bytes:
        count = self._counts.get(sql, 0)
        self._counts[sql] = count + 1
        self.size += _OVERHEAD if count else _OVERHEAD + len(sql)
        return self._texts.setdefault(sql, sql)

    def forget(self, sql: bytes) -> None:
        count = self._counts.pop(sql) - 1
        self.size -= _OVERHEAD
        if count:
            self._counts[self._texts[sql]] = count
        else:
            self.size -= len(self._texts.pop(sql))


class Statements:
    """One client's, by name."""

    def __init__(self, texts: Texts) -> None:
        self.named: dict[bytes, Statement] = {}
        self.size = 0
        self._texts = texts
        self._reserved = 0

    def has_room(self, size: int) -> bool:
        if size > MOST_IN_A_STATEMENT or self.size + size > MOST_FOR_A_CLIENT:
            return False
        return (
            self.size + size <= ALWAYS_FOR_A_CLIENT
            or self._texts.size - self._reserved + size <= MOST_FOR_ALL
        )

    def reserve(self, size: int) -> None:
        """Counts a statement that is still arriving."""
        self._texts.size += size - self._reserved
        self._reserved = size

    def keep(self, statement: Statement) -> None:
        statement.sql, statement.is_kept = self._texts.keep(statement.sql), True
        self.size += _OVERHEAD + len(statement.sql)

    def forget(self, statement: Statement) -> None:
        if statement.is_kept:
            statement.is_kept = False
            self._texts.forget(statement.sql)
            self.size -= _OVERHEAD + len(statement.sql)

    def add(self, name: bytes, statement: Statement) -> None:
        self.keep(statement)
        self.named[name] = statement

    def remove(self, name: bytes) -> None:
        if name in self.named:
            self.forget(self.named.pop(name))

    def clear(self) -> None:
        for name in list(self.named):
            self.remove(name)


class Copy:
    def __init__(self, name: bytes, size: int, used: int) -> None:
        self.name = name
        self.size = size
        self.used = used


class Copies:
    """The statements that one server connection holds."""

    def __init__(self) -> None:
        self.by_key: dict[bytes, Copy] = {}
        # The names to close before the next message.
        self.surplus: list[bytes] = []
        self._size = 0
        self._clock = 0

    def find(self, key: bytes) -> Copy | None:
        copy = self.by_key.get(key)
        if copy is not None:
            self._clock += 1
            copy.used = self._clock
        return copy

    def add(self, size: int, most: int) -> bytes:
        """Makes room for a copy, and returns its name. That is also its key until `rekey`."""
        while self.by_key and (len(self.by_key) >= most or self._size + size > _MOST_ON_A_SERVER):
            self.drop(self._least_used())
        self._clock += 1
        name = PREFIX + str(next(_NUMBERS)).encode()
        self.by_key[name] = Copy(name, size, self._clock)
        self._size += size
        return name

    def _least_used(self) -> bytes:
        found, used = b"", self._clock + 1
        for key, copy in self.by_key.items():
            if copy.used < used:
                found, used = key, copy.used
        return found

    def rekey(self, name: bytes, key: bytes) -> None:
        """The new copy takes the place of an older one."""
        if name in self.by_key:
            self.drop(key)
            self.by_key[key] = self.by_key.pop(name)

    def drop(self, key: bytes) -> None:
        if key in self.by_key:
            copy = self.by_key.pop(key)
            self._size -= copy.size
            self.surplus.append(copy.name)

    def drop_all(self) -> None:
        for key in list(self.by_key):
            self.drop(key)

    def were_deallocated(self) -> None:
        self.by_key.clear()
        self.surplus.clear()
        self._size = 0
