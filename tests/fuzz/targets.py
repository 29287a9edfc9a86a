"""Each of our parsers as a function of arbitrary bytes. It may refuse them, and must do nothing else."""

from contextlib import suppress

from poolwarden.engine.session import handover, hints, parting, questions, replies, requests
from poolwarden.engine.session.conversation import BackendState, Common, Conversation, Stats
from poolwarden.engine.session.statements import Texts
from poolwarden.engine.session.watchlist import Watchlist
from poolwarden.protocol import errors, scram, startup
from poolwarden.protocol.messages import Malformed, message
from tests.harness import raw

KEYS = scram.Keys(bytes(32), bytes(32))


def first_packet(data):
    with suppress(errors.Refused):
        startup.read_header(data[:8].ljust(8))
    with suppress(errors.Refused):
        found = startup.parse(startup.PROTOCOL_3, data)
        again = startup.parse(
            startup.PROTOCOL_3, startup.packet(found.user, found.database)[startup.HEADER :]
        )
        assert (again.user, again.database) == (found.user, found.database)
        startup.negotiation(found)


def login(data):
    first, _, final = data.partition(b"|")
    scram.read_verifier(data)
    scram.end_point(data)
    with suppress(Malformed):
        scram.ClientExchange([scram.PLAIN], b"").read_challenge(data)
    with suppress(Malformed):
        server = scram.ServerExchange(scram.verifier_of(KEYS, b"salt", 1), b"")
        nonce = server.challenge(scram.PLAIN + b"\0" + len(first).to_bytes(4) + first).split(b",")[0]
        assert server.verify(final.replace(b"NONCE", nonce)) is None


def sql(data):
    text = hints.lowered(data)
    hints.opening(text)
    for seen in (hints.of_calls(data, text), hints.of_sets(text), hints.of_code(data)):
        found = hints.with_values(seen, [data, None]) if seen.calls else seen
        # These names go into the pooler's own SQL.
        assert not any(mark in name for name in found.names for mark in "'\\\0")


def _answers(sent, script):
    """What a server that makes no mistakes could say. `script` decides which statements fail, and their tags."""
    said, at = b"", 0
    tags = [b"SELECT 1", b"SET", b"RESET", b"DO", b"DISCARD ALL", b"DEALLOCATE", b"LISTEN", b"CREATE TABLE"]
    while at < len(sent):
        kind, body = sent[at : at + 1], sent[at + 5 : at + 1 + int.from_bytes(sent[at + 1 : at + 5])]
        at += 5 + len(body)
        choice, ready = next(script["dice"], 0), message(b"Z", b"I")
        done = message(b"C", tags[choice % len(tags)] + b"\0")
        if kind == b"S":
            said, script["skipping"] = said + ready, False
        elif script["skipping"] or kind == b"H":
            continue
        elif choice > 240:
            script["skipping"] = kind not in b"QF"
            said += errors.error("57014", "no") + (b"" if script["skipping"] else ready)
        elif kind == b"D":
            said += (message(b"t", b"\0\0") if body[:1] == b"S" else b"") + message(b"n")
        else:
            fixed = {b"P": message(b"1"), b"B": message(b"2"), b"C": message(b"3"), b"E": done}
            said += fixed.get(kind, done + ready if kind == b"Q" else ready)
    return said


def relay(data):
    """A client's bytes against that server: no reply is unexplained, and a client that has gone keeps no memory."""
    dice, _, sent = data.partition(b"|")
    texts, backend, script = Texts(), BackendState({}), {"dice": iter(dice), "skipping": False}
    common = Common(texts, Watchlist(), Stats())
    common.most_copies, common.watchlist.checked_at = 2, 1
    conversation = Conversation(common, {}, is_session=len(dice) % 5 == 4)
    handover.attach(conversation, backend)
    if sent and requests.feed(conversation, sent):
        parting.is_a_good_moment(conversation, parting.AFTER_A_BLOCK)
    for _ in range(200):
        try:
            requests.forward(conversation)
        except Malformed:
            break
        if conversation.is_between_transactions() and not conversation.is_session:
            questions.ask_next(conversation, 1)
        out, conversation.to_server = b"".join(conversation.to_server), []
        if not out or conversation.streaming:
            break
        replies.receive(conversation, backend, _answers(out, script), 1)
        assert not backend.pending
    conversation.end()
    assert texts.size == 0


def rows(data):
    """A server's bytes, split anywhere: what passes is the same."""

    def passed(size):
        conversation, backend = (
            Conversation(Common(Texts(), Watchlist(), Stats()), {}, False),
            BackendState({}),
        )
        handover.attach(conversation, backend)
        requests.feed(conversation, raw.query("SELECT 1"))
        requests.forward(conversation)
        for at in range(0, len(data), size):
            replies.receive(conversation, backend, data[at : at + size], 1)
        return b"".join(conversation.to_client)

    with suppress(Malformed):
        assert passed(len(data) or 1) == passed(3)


SEEDS = {
    first_packet: [b"user\0app\0database\0shop\0options\0-c a=b\\ c --d=e\0replication\0on\0_pq_.x\0\0\0"],
    login: [
        b"n,,n=,r=abc|c=biws,NONCE,p=" + b"A" * 43 + b"=",
        b"SCRAM-SHA-256$4096:c2FsdA==$" + b":".join([b"A" * 43 + b"="] * 2),
    ],
    sql: [
        b'SET SESSION "app".tenant TO DEFAULT; /* x */ RESET ALL; DEALLOCATE PREPARE "a""b"',
        b"DO $$ BEGIN EXECUTE 'SET x' || y; PERFORM set_config($1, f('a', e'\\''), $2); CREATE TEMP TABLE t (); END $$",
    ],
    relay: [
        b"\0\1\xf5|"
        + raw.parse("SELECT set_config($1, 'a', false)", "a")
        + raw.bind("a", ["x.y"])
        + raw.execute()
        + raw.SYNC,
        b"\5\5\5|"
        + raw.parse("", "a")
        + raw.describe("a")
        + raw.SYNC
        + raw.query("DEALLOCATE a")
        + raw.close("a")
        + raw.SYNC,
        b"\1\2|"
        + raw.run("SET a = 1")
        + raw.FLUSH
        + raw.copy_data("x")
        + raw.function_call(1)
        + raw.SYNC
        + raw.bind(),
    ],
    rows: [
        message(b"T", b"\0\0")
        + message(b"D", b"\0\0")
        + message(b"S", b"a\0b\0")
        + message(b"C", b"SET\0")
        + message(b"Z", b"I")
    ],
}
