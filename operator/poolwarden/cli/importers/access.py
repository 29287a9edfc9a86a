"""PgBouncer's auth_file and auth_hba_file."""

import re
from collections.abc import Sequence

from poolwarden.cli.errors import Failure

_USER = re.compile(r'"((?:[^"]|"")*)"\s+"((?:[^"]|"")*)"')
_FIELD = re.compile(r'(?:"[^"]*"|[^\s"#])+|#.*')
_NAME = re.compile(r'"[^"]*"|[^,]+')


def passwords_in(text: str) -> dict[str, str]:
    """By role."""
    found = {}
    for number, line in enumerate(map(str.strip, text.splitlines()), 1):
        if entry := _USER.match(line):
            role, password = (part.replace('""', '"') for part in entry.groups())
            found[role] = password
        elif line and line[0] not in ";#":
            raise Failure(f'line {number} of the auth_file: expected "user" "password"')
    return found


def allowed_databases(hba: str, roles: Sequence[str]) -> dict[str, list[str]]:
    """For each role that the file keeps out of some databases, those that it may reach from anywhere."""
    allowed: dict[str, list[str]] = {role: [] for role in roles}
    refused: dict[str, set[str]] = {role: set() for role in roles}
    unlimited = set()
    for line in hba.splitlines():
        fields = [field for field in _FIELD.findall(line) if field[0] != "#"]
        if len(fields) < 5 or not fields[0].startswith("host"):
            continue
        databases, users = _NAME.findall(fields[1]), _NAME.findall(fields[2])
        for role in roles if "all" in users else allowed.keys() & {user.strip('"') for user in users}:
            names = {
                role if name == "sameuser" else name.strip('"'): None for name in databases if name != "all"
            }
            if "reject" in fields[4:6]:
                refused[role] |= names.keys()
            elif "all" in databases:
                unlimited.add(role)
            else:
                allowed[role] += [
                    name for name in names if name not in refused[role] and name not in allowed[role]
                ]
    return {role: names for role, names in allowed.items() if role not in unlimited}
