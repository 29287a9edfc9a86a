"""Which words in a statement's text raise a suspicion."""

import pytest

from poolwarden.engine.session import hints


def calls(sql):
    return hints.of_calls(sql.encode(), hints.lowered(sql.encode()))


@pytest.mark.parametrize(
    ("sql", "flags"),
    [
        ("CREATE TEMP TABLE t ()", hints.TEMPORARY),
        ("SELECT 1 INTO/**/TEMPORARY t", hints.TEMPORARY),
        ("CREATE TABLE pg_temp_3.t ()", hints.TEMPORARY),
        ("DROP DATABASE d", hints.NEEDS_EMPTY_DATABASE),
        ("SELECT setseed(0)", hints.LIBRARY),
        ("SELECT \"dblink_connect_u\" ('')", hints.LIBRARY),
        ("UPDATE pg_catalog.pg_settings SET setting = 1", hints.ANY_SETTING),
        ("SELECT currval('s')", hints.READS_SEQUENCE | hints.MOVES_SEQUENCE),
        ("SELECT nextval('s')", hints.MOVES_SEQUENCE),
        ("TABLE pg_prepared_statements", hints.LISTS_STATEMENTS),
        ("INSERT INTO temperatures (attempts, template) VALUES (1, 2)", 0),
        ("SELECT recreate temp, backdrop database, unprepare x, executed y", 0),
    ],
)
def test_only_whole_words_are_hints(sql, flags):
    assert calls(sql).flags == flags


def test_a_statements_name_keeps_its_case_only_in_quotes():
    found = calls("""SELECT 'é'; EXECUTE Ab; Deallocate Prepare "A""b"; DEALLOCATE ALL""")
    assert found.statements == [("execute", b"ab"), ("deallocate", b'A"b')]


def test_reset_is_told_from_set_and_from_longer_words():
    found = hints.of_sets("set a = 1; reset b; select 1 offset c; select preset d; set e to default")
    assert (found.names, found.resets) == ({"a", "b", "e"}, {"b", "e"})
