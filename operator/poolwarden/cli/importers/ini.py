"""The syntax of pgbouncer.ini. configparser would join indented lines, and quote a bad line with its password."""

import re
from collections import defaultdict
from collections.abc import Callable, Iterator
from typing import NamedTuple

from poolwarden.cli.errors import Failure

_SECTION = re.compile(r"\[\s*(\w+)\s*\]\s*(?:[;#].*)?")
_SETTING = re.compile(r"""("(?:[^"]|"")+"|[\w.*@-]+)\s*=(.*)""")
_PAIR = re.compile(r"(\w+)\s*=\s*(?:'((?:[^']|'')*)'|([^\s']\S*))(?:\s+|$)")
_COMMENT = re.compile(r"(?:^|\s)[;#].*")
_VARIABLE = re.compile(r"\$\{?[A-Z_][A-Z0-9_]*|\$\{\w+|\$\(\w+|\{\{")
_WITH_PAIRS = ("databases", "users", "peers")
# A dollar sign in one of these is text, and none of them is ever printed.
_VERBATIM = ("password", "auth_query", "connect_query", "server_reset_query", "server_check_query")
_DEEPEST_INCLUDE = 10
_MOST_INCLUDES = 100
RUNNING_COPY = "`kubectl exec POD -- cat /etc/pgbouncer/pgbouncer.ini | poolwarden import -`"

# Gives the text of a file that the ini names, if that came with it.
Neighbours = Callable[[str], str | None]


class Ini(NamedTuple):
    settings: dict[str, str]
    # By section and then by name: the key=value pairs of a line.
    entries: dict[str, dict[str, dict[str, str]]]
    # Where each %include stands whose file is not at hand.
    missing: list[str]


def _meant(text: str) -> Iterator[tuple[int, str]]:
    lines = enumerate(map(str.strip, text.splitlines()), 1)
    return ((number, line) for number, line in lines if line and line[0] not in ";#")


def looks_like_ini(text: str) -> bool:
    lines = [line.lower() for _, line in _meant(text)]
    has_section = any(line.startswith(("[databases]", "[pgbouncer]")) for line in lines)
    # YAML that holds an ini begins with a key of its own.
    return has_section and not re.match(r"---|\{\s*(\"|$)|[\w.-]+:(\s|$)", lines[0])


def _expanded(name: str, value: str, place: str) -> str:
    if name not in _VERBATIM and _VARIABLE.search(value):
        raise Failure(
            f"{place}: {name} holds a variable that has not been filled in. "
            f"Fill it in, as envsubst does, or take the file from a running pod: {RUNNING_COPY}"
        )
    return value


def _pairs(text: str, place: str) -> dict[str, str]:
    pairs, position = {}, 0
    while position < len(text) and text[position] not in ";#":
        if not (pair := _PAIR.match(text, position)):
            _expanded("the line", text[position:], place)
            raise Failure(f"{place}: expected key=value pairs. Put a value with spaces in single quotes")
        pairs[pair[1]] = _expanded(pair[1], pair[3] or pair[2].replace("''", "'"), place)
        position = pair.end()
    return pairs


class _Reader:
    def __init__(self, neighbours: Neighbours) -> None:
        self.ini = Ini({}, defaultdict(dict), [])
        self._neighbours = neighbours
        self._section = ""
        self._includes = 0

    def _include(self, path: str, place: str, depth: int) -> None:
        self._includes += 1
        if depth >= _DEEPEST_INCLUDE or self._includes > _MOST_INCLUDES:
            raise Failure(
                f"{place}: more than {_MOST_INCLUDES} %include, or over {_DEEPEST_INCLUDE} deep. Join the files"
            )
        if (text := self._neighbours(path)) is None:
            self.ini.missing.append(place)
        else:
            self.read(text, f" of {path.rpartition('/')[2]}", depth + 1)

    def read(self, text: str, where: str = "", depth: int = 0) -> None:
        for number, line in _meant(text):
            place = f"line {number}{where}"
            if line.startswith("%include"):
                self._include(line.removeprefix("%include").strip(), place, depth)
            elif header := _SECTION.fullmatch(line):
                self._section = header[1].lower()
                if self._section not in ("pgbouncer", *_WITH_PAIRS):
                    raise Failure(f"{place}: PgBouncer has no section [{self._section}]")
            elif not (self._section and (setting := _SETTING.fullmatch(line))):
                _expanded("the line", line, place)
                raise Failure(f"{place}: expected a [section], or name = value under one")
            elif self._section in _WITH_PAIRS:
                name = setting[1][1:-1].replace('""', '"') if setting[1][0] == '"' else setting[1]
                self.ini.entries[self._section][name] = _pairs(setting[2].strip(), place)
            else:
                name = setting[1].lower()
                self.ini.settings[name] = _expanded(name, _COMMENT.sub("", setting[2]).strip(), place)


def parse_ini(text: str, neighbours: Neighbours = lambda _: None) -> Ini:
    reader = _Reader(neighbours)
    reader.read(text)
    return reader.ini
