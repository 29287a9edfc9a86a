"""When the pooler reads the catalog for the functions that make session state."""

import pytest

from tests.harness.raw import Raw

SPEC = {"pooling": {"maxPoolSize": 2}}
MARK = "SELECT set_config('app.flag', 'set', false)"
KNOWN = f"""CREATE FUNCTION mark() RETURNS text LANGUAGE sql AS $$ {MARK} $$;
CREATE FUNCTION marks() RETURNS trigger LANGUAGE plpgsql AS $$ BEGIN PERFORM mark(); RETURN NULL; END $$;
CREATE TABLE marked (n int, v text DEFAULT mark()); CREATE TABLE plain (n int, v text)"""
FUNCTION = f"CREATE FUNCTION made() RETURNS text LANGUAGE sql AS $$ {MARK} $$"
CALL, INSERT = "SELECT made()", "INSERT INTO made DEFAULT VALUES"
INSERT_PLAIN = "INSERT INTO plain DEFAULT VALUES"
TRIGGER = "CREATE TRIGGER t AFTER INSERT ON plain EXECUTE FUNCTION"
# A statement that opens a new way to set app.flag, and one that takes that way.
WAYS = {
    "a function": (FUNCTION, CALL),
    "a long function": (FUNCTION.replace("$$ ", "$$" + " " * 300_000, 1), CALL),
    "escapes": (
        r"CREATE FUNCTION made() RETURNS void LANGUAGE plpgsql AS E'BEGIN\nSET app.flag = set; END'",
        CALL,
    ),
    "a caller": ("CREATE FUNCTION made() RETURNS text LANGUAGE sql RETURN mark()", CALL),
    "a view": (f"CREATE VIEW made AS {MARK}", "TABLE made"),
    "a default": ("ALTER TABLE plain ALTER v SET DEFAULT MARK()", INSERT_PLAIN),
    "a trigger": (f"{TRIGGER} marks()", INSERT_PLAIN),
    "a copy": ("CREATE TABLE made (LIKE marked INCLUDING DEFAULTS)", INSERT),
    "a new name": ("ALTER TABLE marked RENAME TO made", INSERT),
    "a DO block": (f"DO $do$ BEGIN {FUNCTION}; END $do$", CALL),
    "a built name": (f"DO $$ BEGIN EXECUTE '{TRIGGER} ma' || 'rks()'; END $$", INSERT_PLAIN),
}


def settle(client):
    """Lets the pooler finish a reading of the catalog, which takes two questions."""
    for _ in range(3):
        client.rows("SELECT 1")


def follows(p, client, sql):
    """Whether the setting that `sql` makes is still there when others have had every server connection."""
    client.rows(sql)
    with Raw.to(p) as one, Raw.to(p) as other:
        for each in ("BEGIN", "COMMIT"):
            one.rows(each)
            other.rows(each)
    return client.value("SELECT current_setting('app.flag', true)") == "set"


@pytest.mark.parametrize(("make", "use"), WAYS.values(), ids=WAYS)
def test_a_new_way_to_make_state_is_known_at_once(local, make, use):
    p = local(SPEC)
    with Raw.to(p) as client:
        client.rows(KNOWN)
        settle(client)
        client.rows(make)
        assert follows(p, client, use)


@pytest.mark.parametrize("mode", ["transaction", "session"])
def test_a_migration_is_known_when_it_commits_though_others_ran_meanwhile(local, mode):
    p = local(SPEC)
    p.change({"databases": [{"name": "migrating", "database": p.dbname, "poolMode": mode}]})
    with Raw.to(p) as client:
        settle(client)
        with Raw.to(p, dbname="migrating") as migration:
            migration.rows(f"BEGIN; {FUNCTION}")
            settle(client)
            migration.rows("COMMIT")
        assert follows(p, client, CALL)


def test_statements_that_lead_to_no_such_function_do_not_have_the_catalog_read(local):
    p = local(SPEC)
    p.sql(KNOWN)
    p.postgres.sql(f"ALTER ROLE {p.role.name} SUPERUSER")
    unrelated = [
        "CREATE TEMP TABLE t (n int) ON COMMIT DROP",
        "CREATE TABLE other (n int); CREATE INDEX ON other (n)",
        "CREATE FUNCTION bump() RETURNS void LANGUAGE sql AS 'UPDATE other SET n = n + 1'",
        "DO $$ BEGIN PERFORM mark(); END $$",
        "DROP FUNCTION bump; DROP TABLE other",
    ]
    with Raw.to(p, log_statement="all") as client:
        for sql in unrelated * 20:
            client.rows(sql)
    log = p.postgres.log()
    assert log.count("statement: DROP FUNCTION bump") == 20
    # Those that come every 5 s remain.
    assert log.count("sum(xmin") < 20
