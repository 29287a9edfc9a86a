"""Generated conversations, and the replies to them in a form that two connections can be compared by.

Each client has a schema of its own with tables of the same names, so that one text means something else to each.
"""

import contextlib
import random
import threading
from concurrent.futures import ThreadPoolExecutor

from poolwarden.protocol import errors, messages
from tests.harness import raw
from tests.harness.raw import COPY_DONE, FLUSH, SYNC, Raw

NAMES = ("", "", "a", "b", "c")
# Seven CloseCompletes in a row end a round. They change nothing, and no generated round has as many.
_MARK = SYNC + raw.close("mark") * 7 + SYNC
_MARK_REPLY = "Z3333333Z"

SCHEMA = """
DROP SCHEMA IF EXISTS {0} CASCADE; CREATE SCHEMA {0}; GRANT ALL ON SCHEMA {0} TO PUBLIC;
CREATE TABLE {0}.t (n int UNIQUE DEFERRABLE INITIALLY DEFERRED, {0} text); CREATE TABLE {0}.shape (a int);
INSERT INTO {0}.shape VALUES (7); GRANT ALL ON ALL TABLES IN SCHEMA {0} TO PUBLIC
"""
FUNCTIONS = """
CREATE OR REPLACE FUNCTION public.become(tenant text) RETURNS text LANGUAGE sql
  AS $$ SELECT set_config('app.inner', tenant, false) $$;
CREATE OR REPLACE FUNCTION public.sign_in(who text) RETURNS text LANGUAGE plpgsql
  AS $$ BEGIN RAISE NOTICE 'hello %', who; RETURN public.become(who); END $$;
"""
_STATE = """SELECT current_user, current_setting('work_mem'), current_setting('TimeZone'),
  current_setting('application_name'), current_setting('enable_sort'), current_setting('lock_timeout'),
  coalesce(current_setting('app.tenant', true), ''), coalesce(current_setting('app.inner', true), ''),
  to_regclass('pg_temp.scratch') IS NULL, (SELECT count(*) FROM pg_listening_channels()),
  (SELECT count(*) FROM pg_locks WHERE locktype = 'advisory' AND pid = pg_backend_pid()),
  (SELECT count(*) FROM pg_cursors WHERE is_holdable)"""


class Script:
    """The rounds of one client. With `state`, it also changes and reads its session."""

    def __init__(self, seed, number, *, rounds, state=None):
        self.dice = random.Random(f"{seed}/{number}")
        self.schema, self.number, self.other_role = f"client{number}", number, state
        self.startup = {"search_path": self.schema, "application_name": f"client {number}"}
        # A literal is read under the time zone at Parse, so only clients that keep theirs use one.
        self.literal = "SELECT 1" if state else "SELECT extract(epoch FROM '2030-01-01'::timestamptz)"
        if not state:
            self.startup["TimeZone"] = f"Etc/GMT+{number % 2}"
        elif self.dice.random() < 0.5:
            self.startup |= {"options": "-c work_mem=5MB -c app.tenant=born", "TimeZone": "Asia/Tokyo"}
        self.rounds = [self._round() for _ in range(rounds)]

    def _plain_sql(self):
        n = self.dice.randrange(12)
        return self.dice.choice(
            [
                *[
                    "SELECT * FROM t ORDER BY n",
                    "SELECT * FROM shape",
                    f"SELECT {n}",
                    "SELECT generate_series(1, 5)",
                ],
                *[f"INSERT INTO t VALUES ({n})", f"DELETE FROM t WHERE n > {n} RETURNING 1", "TRUNCATE t"],
                *[
                    "BEGIN",
                    "BEGIN",
                    "COMMIT",
                    "COMMIT",
                    "ROLLBACK",
                    "ROLLBACK",
                    "SAVEPOINT s",
                    "ROLLBACK TO s",
                ],
                *["SELECT 1 / 0", "SELEKT", "SELECT * FROM nothing", "", "-- nothing", "VACUUM t"],
                *[self.literal] * 2,
                "SELECT 10 / (3 - generate_series(1, 5))",
                "DO $$ BEGIN RAISE NOTICE 'note'; END $$",
                "COPY (SELECT generate_series(1, 3)) TO STDOUT",
                f"SELECT repeat('x', {self.dice.choice([100, 20_000, 300_000])})",
                f"SELECT length('{'y' * self.dice.choice([10, 40_000])}')",
                f"ALTER TABLE shape ALTER a TYPE {self.dice.choice(['int', 'float4'])}",
                *["DEALLOCATE ALL", "DISCARD ALL", f"DEALLOCATE {self.dice.choice('abc')}"],
            ]
        )

    def _state_sql(self):
        n, key = self.dice.randrange(2, 9), self.number
        return self.dice.choice(
            [
                *[_STATE] * 8,
                *[f"SET work_mem = '{n}MB'", f"SET LOCAL work_mem = '{n}0MB'", "SET work_mem = 'much'"],
                *[f"SET app.tenant = 't{n}'", f"SELECT set_config('app.tenant', 'c{n}', {n % 2 == 0})"],
                *[f"SET TIME ZONE {n}", f"SET application_name = 'app {n}'", "SET enable_sort = off"],
                *[f"SET ROLE {self.other_role}", "RESET ROLE", f"SELECT public.sign_in('u{n}')"],
                f"DO $$ BEGIN SET lock_timeout = '{n}0s'; PERFORM set_config('app.tenant', 'd{n}', false); END $$",
                *[f"SELECT pg_advisory_lock({key})", "SELECT pg_advisory_unlock_all()"],
                *[
                    f"SELECT pg_advisory_xact_lock({key})",
                    f"SELECT pg_try_advisory_lock({key}), 1 / (random() * 0)::int",
                ],
                *["CREATE TEMP TABLE scratch (n int)", "DROP TABLE scratch", "DISCARD TEMP"],
                *[f"LISTEN {self.schema}", "UNLISTEN *", f"NOTIFY {self.schema}"],
                *[
                    "DECLARE held CURSOR WITH HOLD FOR SELECT generate_series(1, 9)",
                    "FETCH held",
                    "CLOSE ALL",
                ],
                *["PREPARE mine AS SELECT 5", "EXECUTE mine", "DEALLOCATE mine"],
            ]
        )

    def _sql(self, *, alone=True):
        if self.other_role and self.dice.random() < 0.6:
            # Later statements of the same query would see the server's default, as docs/sessions.md says.
            resets = ["RESET ALL", "RESET work_mem", "SET TIME ZONE DEFAULT", "RESET app.tenant"]
            return self.dice.choice(resets) if alone and self.dice.random() < 0.15 else self._state_sql()
        return self._plain_sql()

    def _copy_in(self):
        dice = self.dice
        rows = [
            raw.copy_data(f"{dice.choice(['x', *range(100, 140)])}\t{'z' * dice.choice([1, 50_000])}\n")
            for _ in "123"
        ]
        end = raw.copy_fail() if dice.random() < 0.2 else COPY_DONE
        if dice.random() < 0.5:
            return raw.query("COPY t FROM STDIN") + b"".join(rows) + end
        return raw.run("COPY t FROM STDIN") + b"".join(rows) + end + SYNC + raw.close()

    def _step(self):
        dice, name, portal = self.dice, self.dice.choice(NAMES), self.dice.choice(["", "", "p"])
        steps = [
            (
                4,
                lambda: raw.query(
                    "; ".join([*(self._sql(alone=False) for _ in range(dice.choice([0, 0, 2]))), self._sql()])
                ),
            ),
            (3, lambda: raw.run(self._sql())),
            (3, lambda: raw.parse(self._sql(), name)),
            (
                4,
                lambda: (
                    raw.bind(name, portal=portal, binary=dice.random() < 0.3)
                    + raw.execute(portal, dice.choice([0, 0, 2]))
                ),
            ),
            (1, lambda: raw.run("SELECT $1::int + 1", dice.choice(["1", "no"]))),
            (1, lambda: raw.describe(name)),
            (1, lambda: raw.close(name)),
            (
                1,
                lambda: dice.choice(
                    [raw.execute(portal), raw.describe(portal, "P"), raw.close(portal, "P"), FLUSH]
                ),
            ),
            (5, lambda: SYNC),
            (1, self._copy_in),
            (0.3, lambda: raw.function_call(1397, b"-5")),
            (0.3, lambda: dice.choice([raw.copy_data("stray"), COPY_DONE])),
        ]
        if self.other_role:
            bound = ("app.tenant", f"b{dice.randrange(9)}", dice.choice("tf"))
            steps.append((1, lambda: raw.run("SELECT set_config($1, $2, $3)", *bound)))
        return dice.choices([step for _, step in steps], [weight for weight, _ in steps])[0]()

    def _round(self):
        data, has_executed = b"", False
        for _ in range(self.dice.choice([1, 1, 2, 4, 6])):
            step = self._step()
            # After a simple query that follows an Execute with no Sync, PostgreSQL 18.6 fails with XX000.
            data += SYNC + step if has_executed and step[:1] in b"QF" else step
            for kind, _ in _split(data):
                has_executed = kind == "E" or (has_executed and kind != "S")
        return data + (SYNC + raw.query("ROLLBACK") if self.dice.random() < 0.3 else b"")


def _split(data):
    at = 0
    while at < len(data):
        stop = at + 1 + int.from_bytes(data[at + 1 : at + 5])
        yield chr(data[at]), data[at + 5 : stop]
        at = stop


def _comparable(client, kind, body):
    if kind in "EN":
        return kind, *(errors.field(body, code) for code in (b"V", b"C", b"M"))
    if kind == "Z":
        return kind, body, dict(client.reported)
    # A table's id and a backend's differ from one run to the next.
    return kind, messages.row_shape(body) if kind == "T" else body[4:] if kind == "A" else body


def _send_in_pieces(client, data, dice):
    while data:
        size = dice.choice([1, 2, 3, 7, 50, 5000, len(data), len(data)]) if dice else len(data)
        client.sock.sendall(data[:size])
        data = data[size:]


def play(pooler, script, *, direct):
    """Returns the replies to each round. Through the pooler, the bytes are split anywhere."""
    dice, played = None if direct else random.Random(script.number), []
    with Raw.to(pooler, direct=direct, **script.startup) as client:
        for data in script.rounds:
            _send_in_pieces(client, data + _MARK, dice)
            replies, seen = [], ""
            while not seen.endswith(_MARK_REPLY):
                try:
                    kind, body = client.read()
                except (EOFError, OSError) as error:
                    raise AssertionError(
                        f"{direct=} {error!r} in {shown(data)}\nafter {seen}: {replies[-1:]!s:.300}"
                    ) from None
                if kind != "S":
                    seen += kind
                    replies.append(_comparable(client, kind, body))
            played.append(replies)
    return played


def prepare(pooler, scripts):
    with pooler.postgres.connect(pooler.dbname, pooler.role) as connection:
        for script in scripts:
            connection.execute(SCHEMA.format(script.schema))


def play_all(pooler, scripts, *, direct):
    prepare(pooler, scripts)
    with ThreadPoolExecutor(len(scripts)) as threads:
        return list(threads.map(lambda script: play(pooler, script, direct=direct), scripts))


@contextlib.contextmanager
def meddling(act):
    """Calls `act` again and again, on a thread."""
    stop = threading.Event()

    def repeat():
        while not stop.is_set():
            act()

    with ThreadPoolExecutor(1) as threads:
        running = threads.submit(repeat)
        try:
            yield
        finally:
            stop.set()
        running.result()


def shown(data):
    return " | ".join(
        f"{kind} {body[:40].replace(bytes(1), b' ').decode('latin-1').strip()}" for kind, body in _split(data)
    )


def assert_alike(scripts, direct, pooled):
    __tracebackhide__ = True
    for script, expected, got in zip(scripts, direct, pooled, strict=True):
        for index, (theirs, ours) in enumerate(zip(expected, got, strict=True)):
            if ours != theirs:
                story = "\n".join(map(shown, script.rounds[max(0, index - 3) : index + 1]))
                pairs = enumerate(zip([*theirs, None], [*ours, None], strict=False))
                at, first = next((at, pair) for at, pair in pairs if pair[0] != pair[1])
                raise AssertionError(
                    f"{script.schema}, round {index}, reply {at}:\n{story}"
                    f"\ndirect {raw.kinds(r[:2] for r in theirs)}: {first[0]!s:.700}"
                    f"\npooled {raw.kinds(r[:2] for r in ours)}: {first[1]!s:.700}"
                )
