"""What a statement's text suggests about the session.

This is no parser. A hint only decides what the server is asked afterwards, so one that is wrong costs a
question. Text is read as Latin-1, which keeps every byte, and in lower case.
"""

import re
from functools import lru_cache
from typing import Final

# State that the server can be asked about.
NAMED_SETTINGS: Final = 1
ANY_SETTING: Final = 1 << 1
LOCK: Final = 1 << 2
TEMPORARY: Final = 1 << 3
LISTEN: Final = 1 << 4
CURSOR: Final = 1 << 5
PREPARED: Final = 1 << 6
# State that it cannot be asked about.
UNREADABLE_SETTING: Final = 1 << 7
LIBRARY: Final = 1 << 8
SETTINGS: Final = NAMED_SETTINGS | ANY_SETTING
VISIBLE_PINS: Final = LOCK | TEMPORARY | LISTEN | CURSOR | PREPARED
STATE: Final = SETTINGS | VISIBLE_PINS | UNREADABLE_SETTING | LIBRARY

READS_SEQUENCE: Final = 1 << 9
MOVES_SEQUENCE: Final = 1 << 10
# SQL that names the client's prepared statements, and SQL that lists them.
NAMES_STATEMENTS: Final = 1 << 11
LISTS_STATEMENTS: Final = 1 << 12
# A function may drop prepared statements, and no command tag would tell.
DEALLOCATES: Final = 1 << 13
UNLOCKS: Final = 1 << 14
CALLS_SET_CONFIG: Final = 1 << 15
# DROP DATABASE, a rename, or a copy of a template.
NEEDS_EMPTY_DATABASE: Final = 1 << 16

# How a statement begins. The relay needs the text of a utility statement when its tag comes. It sends nothing
# after a barrier until that is done, and after a COPY not even a Sync.
PLAIN: Final = 0
UTILITY: Final = 1
BARRIER: Final = 2
COPY: Final = 3

EVERY_SETTING: Final = "all"
_MOST_NAMES: Final = 256
_SHORT: Final = 2000


def _one_of(*words: str) -> str:
    """Matches whole words. `re` skips to a pattern's first letters, but tries one that begins with \\b everywhere."""
    return "(?:" + "|".join([rf"{word}(?<!\w{word})" for word in words]) + r")\b"


# What may stand between two words. It is bounded, so that no text makes a search take quadratic time.
_GAP: Final = r"(?:\s++|--[^\n]{0,200}+\n|/\*(?:(?!/\*|\*/).){0,200}+\*/){0,8}+"
_WORD: Final = r'(?:"[\w$.\x80-\xff]++"|[\w$\x80-\xff]++)'
_FIRST_WORD: Final = re.compile(r"(?:[\s;(]|--[^\n]*+|/\*(?:(?!/\*|\*/).)*+\*/)*+(\w*)", re.DOTALL)
_PLAIN_WORDS: Final = ("select", "insert", "update", "delete", "begin", "commit", "with", "rollback", "end")
_BARRIER_WORDS: Final = ("deallocate", "discard", "reset", "do")
_SET: Final = re.compile(
    rf"set(?:(?<!\wset)|(?<=\b(re)set))\b{_GAP}(?:session\b{_GAP}){{0,2}}+({_WORD}(?:\s*+\.\s*+{_WORD})*+)?"
    rf"({_GAP}(?:to|=|zone)?{_GAP}(?:default|local)\b)?",
    re.DOTALL,
)
# These forms of SET have words of their own in PostgreSQL's gram.y.
_SPECIAL_SETS: Final = {
    "time": ("timezone",),
    "names": ("client_encoding",),
    "schema": ("search_path",),
    "authorization": ("session_authorization", "role"),
    "session_authorization": ("session_authorization", "role"),
    "xml": ("xmloption",),
    "characteristics": tuple(
        f"default_transaction_{end}" for end in ("isolation", "read_only", "deferrable")
    ),
    "local": (),
    "transaction": (),
    "constraints": (),
}
# The server shows a real number with six digits, so a longer one cannot be read back.
_LONG_NUMBER: Final = re.compile(
    _one_of("set") + r"\s++(?:session\s++)?\w++\s*+(?:to|=)\s*+'?(?=\d*+\.)0*+\.?0*+[\d.]{7}"
)
_SET_CONFIG: Final = re.compile(rf'set_config"?{_GAP}\(', re.DOTALL)
_TOKEN: Final = re.compile(r"""\be'(?:[^'\\]|\\.|'')*+'?|'(?:[^']|'')*+'?|"[^"]*+"?|[(),\[\]]""", re.DOTALL)
_CAST: Final = r"(?:\s*::\s*\w+)?"
_LITERAL_NAME: Final = re.compile(rf"\s*'+([\w$.\x80-\xff]+)'+{_CAST}\s*")
_PARAMETER: Final = re.compile(rf"\s*\$(\d{{1,5}}){_CAST}\s*")
_TRUE: Final = re.compile(rf"\s*(?:is_local\s*(?:=>|:=)\s*)?'*(?:true|t|on|yes|1)'*{_CAST}\s*")
_NAME: Final = re.compile(r"[\w$.\x80-\xff]{1,200}")
# Not temperature, template or attempts.
_TEMP: Final = re.compile(r"temp(?:(?:orary)?\b|(?<=pg_temp))")
_TEMPORARY: Final = re.compile(
    rf"{_one_of('create', 'into', 'replace', 'global', 'local')}{_GAP}temp(?:orary)?\b|pg_temp", re.DOTALL
)
_DATABASE: Final = re.compile(rf"{_one_of('drop', 'create', 'alter')}{_GAP}database\b", re.DOTALL)
# Each pattern is tried only on a text that has the letters before it, which are far quicker to find.
_CALLS: Final = (
    (LOCK, "advisory_", re.compile("advisory_lock")),
    (UNLOCKS, "advisory_", re.compile("advisory_unlock")),
    (TEMPORARY, "temp", _TEMPORARY),
    (LIBRARY, "setseed", re.compile(r'setseed"?\s*+\(')),
    (LIBRARY, "dblink_", re.compile(r'dblink_connect(?:_u)?"?\s*+\(')),
    (ANY_SETTING, "pg_settings", re.compile(r'\bupdate\s++(?:"?pg_catalog"?\.)?"?pg_settings')),
    (CALLS_SET_CONFIG, "set_config", _SET_CONFIG),
    (READS_SEQUENCE | MOVES_SEQUENCE, "val", re.compile("currval|lastval")),
    (MOVES_SEQUENCE, "tval", re.compile("nextval|setval")),
    (NEEDS_EMPTY_DATABASE, "database", _DATABASE),
    (LISTS_STATEMENTS, "pg_prepared", re.compile("pg_prepared_statements")),
)
_STATEMENT_NAME: Final = re.compile(
    rf"({_one_of('deallocate', 'execute', 'prepare')}){_GAP}(?:prepare\b{_GAP})?"
    r'("(?:[^"]|"")++"|[\w$\x80-\xff]++)',
    re.DOTALL,
)
_CODE_WORDS: Final = (
    (LISTEN, re.compile(r"\blisten\s")),
    (CURSOR, re.compile(r"\bwith\s+hold\b")),
    (PREPARED, re.compile(r"\bprepare\s")),
    (LIBRARY, re.compile(r"\bload\s+'")),
    (DEALLOCATES, re.compile(r"\bdeallocate\s")),
)
# In a function's body SET is mostly a part of UPDATE. This is where it begins a statement.
_SET_STATEMENT: Final = re.compile(
    rf"(?:^|[;'$]|\b(?:begin|then|else|loop)\b){_GAP}((?:re)?set\b(?!\s*+(?:local|constraints)\b)[^;]{{0,300}})",
    re.DOTALL,
)
_BUILT_NAME: Final = re.compile(r"""set\s*+(?:session\s++)?[\w$."]*+(?:'\s*+\|\||%)""")


class Hints:
    def __init__(self, flags: int = 0) -> None:
        self.flags = flags
        # The settings that may have changed, and those of them that may have gone back to their default.
        self.names: set[str] = set()
        self.resets: set[str] = set()
        # The set_config calls that depend on bound values: the name or its parameter, and is_local's parameter.
        self.calls: list[tuple[str, int, int]] = []
        # Each DEALLOCATE, EXECUTE and PREPARE, with the name that follows it.
        self.statements: list[tuple[str, bytes]] = []
        # The function or relation that gave the hint.
        self.source = ""

    def add(self, other: "Hints") -> None:
        self.flags |= other.flags
        self.source = self.source or other.source
        self.resets |= other.resets
        for name in other.names:
            self.add_name(name)

    def add_name(self, name: str) -> None:
        if name == "seed":
            self.flags |= LIBRARY
        elif len(self.names) >= _MOST_NAMES or _NAME.fullmatch(name) is None:
            self.flags |= UNREADABLE_SETTING
        elif not name.startswith("transaction_") or name == "transaction_timeout":
            self.flags |= NAMED_SETTINGS
            self.names.add(name)


NO_HINTS: Final = Hints()


def lowered(sql: bytes) -> str:
    return sql.lower().decode("latin-1")


def opening(text: str) -> int:
    if text.startswith(_PLAIN_WORDS):
        return PLAIN
    match = _FIRST_WORD.match(text)
    assert match is not None
    word = match[1]
    if word in _PLAIN_WORDS or (not word and match.end() == len(text)):
        return PLAIN
    # A nested comment hides the first word, which may then be any.
    if word == "copy" or not word:
        return COPY
    is_reset = word == "set" and ("default" in text or "zone" in text)
    return BARRIER if word in _BARRIER_WORDS or is_reset else UTILITY


def _arguments(text: str, start: int) -> list[str]:
    found: list[str] = []
    depth = 0
    for token in _TOKEN.finditer(text, start, start + 32768):
        mark = token[0]
        if mark in ("(", "["):
            depth += 1
        elif depth and mark in (")", "]"):
            depth -= 1
        elif not depth and mark in (",", ")"):
            found.append(text[start : token.start()])
            start = token.end()
            if mark == ")":
                break
    return found


def _parameter(argument: str) -> int:
    match = _PARAMETER.fullmatch(argument)
    return int(match[1]) if match else 0


def _read_set_config(text: str, hints: Hints) -> None:
    for count, call in enumerate(_SET_CONFIG.finditer(text)):
        arguments = _arguments(text, call.end()) if count < _MOST_NAMES else []
        if len(arguments) != 3:
            hints.flags |= UNREADABLE_SETTING
            return
        if _TRUE.fullmatch(arguments[2]):
            continue
        literal = _LITERAL_NAME.fullmatch(arguments[0])
        name = literal[1] if literal else ""
        hints.source = "set_config"
        if _parameter(arguments[0]) or _parameter(arguments[2]):
            hints.calls.append((name, _parameter(arguments[0]), _parameter(arguments[2])))
        else:
            hints.add_name(name)


def with_values(hints: Hints, values: list[bytes | None]) -> Hints:
    """What the set_config calls suggest, now that their parameters are bound."""

    def value(number: int) -> str:
        return lowered(values[number - 1] or b"") if number <= len(values) else ""

    bound = Hints()
    bound.source = hints.source
    for name, name_at, local_at in hints.calls:
        if not local_at or not (value(local_at) == "\1" or _TRUE.fullmatch(value(local_at))):
            bound.add_name(value(name_at) if name_at else name)
    return bound


def _identifier(written: bytes) -> bytes:
    return (written[1:-1].replace(b'""', b'"') if written.startswith(b'"') else written.lower())[:63]


def _has_a_word(text: str) -> bool:
    return (
        ("set" in text and ("set_config" in text or "setseed" in text or "pg_settings" in text))
        or ("temp" in text and _TEMP.search(text) is not None)
        or "advisory_" in text
        or ("val" in text and ("tval" in text or "currval" in text))
        or "dblink_" in text
        or "database" in text
        or "execute" in text
        or "prepare" in text
        or "deallocate" in text
    )


def _read_calls(sql: bytes, text: str) -> Hints:
    hints = Hints()
    _read_set_config(text, hints)
    for flag, letters, pattern in _CALLS:
        if letters in text and pattern.search(text):
            hints.flags |= flag
    for match in _STATEMENT_NAME.finditer(text):
        if match[2] != "all":
            hints.flags |= NAMES_STATEMENTS
            hints.statements.append((match[1], _identifier(sql[match.start(2) : match.end(2)])))
    return hints if hints.flags or hints.calls else NO_HINTS


_read_short_calls: Final = lru_cache(maxsize=512)(_read_calls)


def of_calls(sql: bytes, text: str) -> Hints:
    """What a statement may do with no command tag to show it. The result is shared, and must not be changed."""
    if not _has_a_word(text):
        return NO_HINTS
    return _read_short_calls(sql, text) if len(sql) < _SHORT else _read_calls(sql, text)


def _read_sets(text: str) -> Hints:
    hints = Hints()
    for match in _SET.finditer(text):
        written = re.sub(r'["\s]', "", match[2] or "")
        names = _SPECIAL_SETS.get(written, (written,) if written else ())
        if match[1] or match[3]:
            hints.resets.update(names)
        for name in names:
            if name == EVERY_SETTING:
                hints.flags |= ANY_SETTING
            else:
                hints.add_name(name)
        # This is a name in a form that is not read here, such as U&"…" or one behind a nested comment.
        if text[match.end() : match.end() + 2] in ('&"', "/*", "--") or (not written and '"' in text):
            hints.flags |= UNREADABLE_SETTING
    if _LONG_NUMBER.search(text):
        hints.flags |= UNREADABLE_SETTING
    return hints


_read_short_sets: Final = lru_cache(maxsize=512)(_read_sets)


def of_sets(text: str) -> Hints:
    """The settings that the SET and RESET statements in a text name. The result must not be changed."""
    return _read_short_sets(text) if len(text) < _SHORT else _read_sets(text)


def of_code(sql: bytes) -> Hints:
    """What the body of a function or a DO block may do."""
    text, hints = lowered(sql), Hints()
    calls = _read_calls(sql, text)
    hints.add(calls)
    hints.flags &= STATE | READS_SEQUENCE
    for name, _, _ in calls.calls:
        hints.add_name(name)
    for flag, pattern in _CODE_WORDS:
        if pattern.search(text):
            hints.flags |= flag
    for match in _SET_STATEMENT.finditer(text):
        hints.add(_read_sets(match[1]))
        if _BUILT_NAME.search(match[1]):
            hints.flags |= UNREADABLE_SETTING
    if hints.flags & SETTINGS:
        # Code can catch the error of a SET that it has no right to, and only pg_settings tells what took effect.
        hints.flags |= ANY_SETTING
    return hints


# These ids are fixed in PostgreSQL's pg_proc.dat: set_config, setseed, and the session advisory locks.
_FUNCTIONS: Final = {2078: Hints(UNREADABLE_SETTING), 1599: Hints(LIBRARY)} | dict.fromkeys(
    range(2880, 2893), Hints(LOCK)
)
_ANY_FUNCTION: Final = Hints(VISIBLE_PINS | ANY_SETTING)


def of_function(function_id: bytes) -> Hints:
    """For a FunctionCall message, which drivers use for large objects."""
    number = int.from_bytes(function_id, "big")
    return _ANY_FUNCTION if number >= 16384 else _FUNCTIONS.get(number, NO_HINTS)
