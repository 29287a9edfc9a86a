"""Where a stopping pod closes a busy client."""

import pytest

from poolwarden.engine.session import parting
from poolwarden.engine.session.conversation import Common, Conversation, Stats
from poolwarden.engine.session.statements import Texts
from poolwarden.engine.session.watchlist import Watchlist
from tests.harness import raw

STAGES = (parting.AT_A_PING, parting.AFTER_A_BLOCK, parting.AT_ANY_REQUEST)


def closes_at(sent, **state):
    """The stages at which a client that has just sent this is closed."""

    def closes(stage):
        conversation = Conversation(Common(Texts(), Watchlist(), Stats()), {}, is_session=False)
        vars(conversation).update(state, unsent=sent)
        return parting.is_a_good_moment(conversation, stage)

    return tuple(filter(closes, STAGES))


@pytest.mark.parametrize("sql", ["", ";", "-- ping", "/* ping */ SELECT 1", "select 1 AS one;"])
def test_a_ping_is_the_first_choice(sql):
    assert closes_at(raw.query(sql)) == closes_at(raw.parse(sql)) == STAGES


def test_other_work_is_next_where_it_follows_a_transaction_block():
    work = raw.query("SELECT 1 FROM orders")
    assert closes_at(work, was_in_block=True) == STAGES[1:]
    assert closes_at(work) == STAGES[2:]


@pytest.mark.parametrize("sql", ["DISCARD ALL", "SELECT pg_advisory_unlock_all();\nRESET ALL;", "ROLLBACK"])
def test_a_pools_reset_is_never_chosen(sql):
    assert closes_at(raw.query(sql), was_in_block=True) == ()


def test_inside_a_transaction_only_an_empty_ping_behind_its_begin_is_chosen():
    inside = {"status": ord("T")}
    assert closes_at(raw.parse(";"), commands=1, **inside) == STAGES
    assert closes_at(raw.parse(";"), commands=2, **inside) == ()
    assert closes_at(raw.query("SELECT 1"), commands=1, **inside) == ()
