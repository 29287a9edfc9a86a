"""A prepared statement belongs to its client, on whichever server connection it runs."""

import asyncpg
import pytest

from tests.harness import raw
from tests.harness.raw import SYNC, Raw, kinds, rows_in, sqlstates

MIB = 1 << 20


@pytest.fixture(scope="module")
def moving(module_local):
    """Each transaction has a new server connection."""
    return module_local({"pooling": {"serverLifetime": 0}})


@pytest.fixture(scope="module")
def one(module_local):
    return module_local({"pooling": {"maxPoolSize": 1}})


@pytest.fixture(params=["moving", "one"])
def either(request):
    return request.getfixturevalue(request.param)


def use(name, *values):
    return raw.bind(name, values) + raw.execute() + SYNC


async def test_a_statement_from_before_a_change_of_type_gets_0a000_and_one_from_after_just_works(either):
    either.sql("CREATE TABLE t AS SELECT 7 AS a")
    before, after = [await asyncpg.connect(either.dsn()) for _ in range(2)]
    prepared = await before.prepare("SELECT a FROM t")
    assert await prepared.fetchval() == await before.fetchval("SELECT a FROM t") == 7
    either.sql("ALTER TABLE t ALTER a TYPE float4")

    assert repr(await after.fetchval("SELECT a FROM t")) == "7.0"
    with pytest.raises(asyncpg.InvalidCachedStatementError):
        await prepared.fetchval()
    # asyncpg knows that error, and prepares a statement of its own cache again.
    assert repr(await before.fetchval("SELECT a FROM t")) == "7.0"
    for connection in (before, after):
        await connection.close()


@pytest.mark.parametrize(
    "first", [raw.parse("SELECT a FROM u"), raw.run("SELECT a FROM u")], ids=["parsed", "run"]
)
def test_so_does_the_unnamed_statement(moving, first):
    moving.sql("DROP TABLE IF EXISTS u; CREATE TABLE u AS SELECT 7 AS a")
    with Raw.to(moving) as client:
        client.ask(first, SYNC)
        assert rows_in(client.ask(use(""))) == [("7",)]
        moving.sql("ALTER TABLE u ALTER a TYPE float4")
        assert sqlstates(client.ask(use(""))) == ["0A000"]


@pytest.mark.parametrize(
    "pipeline",
    [
        raw.run("DISCARD ALL") + raw.parse("SELECT 1", "a") + use("a"),
        raw.query("DISCARD ALL") + raw.parse("SELECT 1", "a") + use("a"),
        b"".join(raw.parse(f"SELECT {n}", f"s{n}") for n in range(201)) + use("s0"),
    ],
    ids=["extended DISCARD ALL", "simple DISCARD ALL", "201 statements"],
)
def test_a_pipeline_gets_the_messages_of_a_direct_connection(either, pipeline):
    def replies(direct):
        with Raw.to(either, direct=direct) as client:
            client.ask(raw.parse("SELECT 0", "a"), SYNC)
            client.send(pipeline, use("a"), use("s200"), raw.query("SELECT 'end'"))
            found = []
            while ("end",) not in rows_in(found):
                found += client.until_ready()
            return kinds(found), rows_in(found), sqlstates(found)

    assert replies(direct=False) == replies(direct=True)


def test_only_their_owner_suffers_from_300_statements_of_4_mb(local):
    p = local()
    with Raw.to(p) as owner, Raw.to(p) as other:
        before = p.resident_mib("VmHWM")
        outcomes = [
            sqlstates(owner.ask(raw.parse(f"SELECT {n} -- {'x' * 4 * MIB}", f"s{n}"), SYNC))
            for n in range(300)
        ]
        assert outcomes == [[]] * 15 + [["54000"]] * 285
        assert rows_in(other.ask(raw.parse("SELECT 1", "s0"), use("s0"))) == [("1",)]
        assert rows_in(owner.ask(use("s3"))) == [("3",)]
        assert (
            kinds(owner.ask(raw.close("s0"), raw.parse(f"SELECT 0 -- {'y' * 4 * MIB}", "s0"), SYNC)) == "31Z"
        )
    assert p.resident_mib("VmHWM") - before < 150


def test_clients_share_one_copy_but_not_across_time_zones(one):
    noon = "SELECT extract(epoch FROM '2030-01-01 12:00'::timestamptz)::int % 86400 / 3600"
    with Raw.to(one, TimeZone="UTC") as london, Raw.to(one, TimeZone="UTC") as twin, Raw.to(one) as tokyo:
        tokyo.rows("SET TIME ZONE 'Asia/Tokyo'")
        for client in (london, twin, tokyo):
            client.ask(raw.parse(noon, "noon"), SYNC)
        assert [rows_in(client.ask(use("noon"))) for client in (london, twin, tokyo)] == [
            [("12",)],
            [("12",)],
            [("3",)],
        ]
        copies = "SELECT query_to_xml('SELECT statement FROM pg_pre' || 'pared_statements', true, true, '')"
        assert london.value(copies).count("2030-01-01") == 2


def test_sql_sees_and_uses_the_clients_own_statements_and_no_others(either):
    with Raw.to(either) as client, Raw.to(either) as stranger:
        stranger.ask(raw.parse("SELECT 'theirs'", "theirs"), raw.parse("SELECT 'theirs'", "a1"), SYNC)
        client.ask(raw.parse("SELECT $1::int + 1", "a1"), raw.parse("SELECT 2", "Mixed"), SYNC)
        listed = "SELECT name, statement, parameter_types::text FROM pg_prepared_statements ORDER BY 2"
        assert client.rows(listed) == [("a1", "SELECT $1::int + 1", "{integer}"), ("Mixed", "SELECT 2", "{}")]
        assert client.value("EXECUTE a1(4)") == "5"
        client.rows('DEALLOCATE "Mixed"; DEALLOCATE PREPARE A1')
        assert (client.rows(listed), sqlstates(client.ask(use("a1")))) == ([], ["26000"])
        client.rows("DEALLOCATE ALL")
        assert rows_in(stranger.ask(use("a1"))) == [("theirs",)]
        assert sqlstates(client.ask(use("theirs"))) == ["26000"]


def test_a_do_block_that_deallocates_everything_harms_no_other_client(one):
    with Raw.to(one) as client, Raw.to(one) as vandal:
        client.ask(raw.parse("SELECT 1", "a"), SYNC)
        vandal.rows("DO $$ BEGIN EXECUTE 'DEALLOCATE ALL'; END $$")
        assert rows_in(client.ask(use("a"))) == [("1",)]


def test_an_error_names_the_statement_as_its_client_does(either):
    with Raw.to(either) as client:
        client.ask(raw.parse("SELECT $1::int", "mine"), SYNC)
        assert b'prepared statement "mine" requires 1' in client.ask(use("mine"))[0][1]
