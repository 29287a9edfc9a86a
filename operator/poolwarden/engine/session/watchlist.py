"""The functions of one database that can make session state, and the relations that lead to them.

A statement that mentions one of these words is suspected of what the function's body suggests. The list is
read from the catalog on a client's connection, after its transaction, and again when a cheap sum has changed.
"""

import re
from typing import Final

from poolwarden.engine.session import hints as hinting
from poolwarden.engine.session.hints import NO_HINTS, Hints

# A change that is made through another pod, or with no pooler, is noticed within these many seconds.
CHECK_EVERY: Final = 5.0
CHECK_FOR_A_NEW_CLIENT: Final = 1.0
_RETRY_WHEN_FORBIDDEN: Final = 600.0
_FEW_WORDS: Final = 16
_WORD: Final = re.compile(r"[\w$\x80-\xff]+")
# The relay may have kept only the beginning of a longer statement.
_SURELY_WHOLE: Final = 16384
_DEFINES: Final = re.compile(r"\b(?:create|alter|drop)\b")
_DEFINES_CODE: Final = re.compile(r"\b(?:function|procedure|view|rule)\b")

# Objects below this id came with the server (FirstNormalObjectId in PostgreSQL's transam.h).
_OWN: Final = "oid >= 16384"
_PREAMBLE: Final = (
    "SET LOCAL statement_timeout = 0; SET LOCAL search_path = pg_catalog, pg_temp; SET LOCAL jit = off;"
)
_LEADS: Final = ("pg_trigger", "pg_rewrite", "pg_attrdef", "pg_policy", "pg_constraint", "pg_class")
_CATALOG: Final = f"""{_PREAMBLE}
WITH RECURSIVE code AS MATERIALIZED (
  SELECT oid, proname, lower(CASE WHEN prosqlbody IS NULL THEN prosrc ELSE pg_get_function_sqlbody(oid) END) AS body
  FROM pg_proc WHERE {_OWN} AND prolang NOT IN (12, 13)
  UNION ALL
  SELECT r.ev_class, relname, lower(pg_get_ruledef(r.oid)) FROM pg_rewrite r JOIN pg_class c ON c.oid = r.ev_class
  WHERE r.{_OWN} AND ev_action::text ~ ANY (
    SELECT ':funcid ' || oid || ' ' FROM pg_proc WHERE oid < 16384 AND proname ~ '^set(_config|seed)$|advisory_lock')
), seed AS MATERIALIZED (
  SELECT * FROM code WHERE body ~ (
    'set_config|advisory_lock|setseed|dblink_connect|pg_temp|pg_settings|currval|lastval|with[[:space:]]+hold'
    '|[[:<:]](temp|temporary|listen|prepare|deallocate|load|reset)[[:>:]]'
    '|(^|[;''$/]|begin|then|else|loop|--[^' || chr(10) || ']*)[[:space:]]*set[[:>:]]')
), lead AS MATERIALIZED (
  SELECT refobjid AS from_id, coalesce(tgrelid, ev_class, adrelid, polrelid, conrelid) AS to_id FROM pg_depend d
    LEFT JOIN pg_trigger t ON classid = 'pg_trigger'::regclass AND t.oid = objid
    LEFT JOIN pg_rewrite r ON classid = 'pg_rewrite'::regclass AND r.oid = objid
    LEFT JOIN pg_attrdef a ON classid = 'pg_attrdef'::regclass AND a.oid = objid
    LEFT JOIN pg_policy p ON classid = 'pg_policy'::regclass AND p.oid = objid
    LEFT JOIN pg_constraint c ON classid = 'pg_constraint'::regclass AND c.oid = objid
  WHERE refobjid >= 16384 AND deptype = 'n' AND (refclassid = 'pg_proc'::regclass OR r.oid IS NOT NULL)
  UNION SELECT inhrelid, inhparent FROM pg_inherits
  UNION SELECT inhparent, inhrelid FROM pg_inherits
  UNION SELECT conrelid, confrelid FROM pg_constraint WHERE confdeltype IN ('c', 'n', 'd') OR confupdtype = 'c'
), reach(seed, id, word) AS (
  SELECT oid, oid, lower(proname) FROM seed
  UNION
  SELECT seed, next.* FROM reach, LATERAL (
    SELECT oid, lower(proname) FROM code WHERE strpos(body, word) > 0
      AND body ~ ('(^|[^[:alnum:]_])' || regexp_replace(word, '[^[:alnum:]_]', '.', 'g') || '($|[^[:alnum:]_])')
    UNION ALL
    SELECT c.oid, lower(relname) FROM lead JOIN pg_class c ON c.oid = to_id WHERE from_id = id
  ) next
)
SELECT encode(convert_to(body, getdatabaseencoding()), 'hex'), (
  SELECT string_agg(encode(convert_to(word, getdatabaseencoding()), 'hex'), ',') FROM reach WHERE seed = seed.oid
) FROM seed""".encode()


def _sum(catalog: str) -> str:
    lasting = " AND relpersistence <> 't'" if catalog == "pg_class" else ""
    return f"(SELECT count(*) || ' ' || sum(xmin::text::bigint) FROM {catalog} WHERE {_OWN}{lasting})"


_FUNCTIONS_SUM: Final = (
    f"{_PREAMBLE} SELECT concat_ws(',', {_sum('pg_proc')}, {_sum('pg_rewrite')}), ''".encode()
)
_FULL_SUM: Final = _FUNCTIONS_SUM[:-2] + f"concat_ws(',', {', '.join(map(_sum, _LEADS))})".encode()


class Watchlist:
    def __init__(self) -> None:
        self.words: dict[str, Hints] = {}
        # This rises with each reading, so that a prepared statement knows to look at its text again.
        self.version = 0
        self.checked_at = -1e9
        # How many transactions through this pod may have changed the list.
        self.changes = 0
        # The sums as last read, and as they were when `words` was read.
        self.sums: list[bytes | None] = []
        self.read_at_sums: list[bytes | None] = []
        # Whether some client of this database has called currval or lastval.
        self.reads_sequences = False
        # Whether one has just sent a statement that fails while some other database has a connection.
        self.needs_empty_database = False

    def sums_query(self) -> bytes:
        # Relations matter only once some function does.
        return _FULL_SUM if self.words else _FUNCTIONS_SUM

    def catalog_query(self) -> bytes:
        return _CATALOG

    def read(self, rows: list[list[bytes | None]], sums: list[bytes | None]) -> None:
        words: dict[str, Hints] = {}
        for body, reached in rows:
            hints = hinting.of_code(bytes.fromhex((body or b"").decode()))
            for word in (reached or b"").decode().split(",") if hints.flags else []:
                # Of a name that needs quotes, the longest plain part is enough to raise a suspicion.
                name = max(_WORD.findall(bytes.fromhex(word).decode("latin-1")) or [""], key=len)
                words.setdefault(name, Hints()).source = name
                words[name].add(hints)
        self.words, self.read_at_sums = words, sums
        self.version += 1

    def may_change_by(self, sql: bytes) -> bool:
        """The list changes only by new code that makes state, or by a definition that names a word of it."""
        if not 0 < len(sql) < _SURELY_WHOLE:
            return True
        text = hinting.lowered(sql)
        if not _DEFINES.search(text):
            return False
        # A dollar sign can be a part of a name, or of the quotes around a body.
        named = _WORD.findall(f"{text} {text.replace('$', ' ')}")
        if "extension" in named or any(word in self.words for word in named):
            return True
        return _DEFINES_CODE.search(text) is not None and ("\\" in text or hinting.of_code(sql).flags != 0)

    def changed(self) -> None:
        self.changes, self.checked_at = self.changes + 1, -1e9

    def forbidden(self, now: float) -> None:
        self.checked_at, self.read_at_sums = now + _RETRY_WHEN_FORBIDDEN, self.sums

    def hints(self, sql: bytes, text: str) -> Hints:
        """All that a statement's text suggests before it has run."""
        direct = hinting.of_calls(sql, text)
        if not self.words or (len(self.words) <= _FEW_WORDS and not self._may_mention(text)):
            return direct
        found = Hints()
        for word in _WORD.findall(text):
            if word in self.words:
                found.add(self.words[word])
        if not found.flags:
            return direct
        if direct is not NO_HINTS:
            found.add(direct)
            found.calls, found.statements = direct.calls, direct.statements
        return found

    def _may_mention(self, text: str) -> bool:
        return any(word in text for word in self.words)
