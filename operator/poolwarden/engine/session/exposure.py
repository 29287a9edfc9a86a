"""SQL that names or lists prepared statements: EXECUTE, DEALLOCATE, PREPARE and pg_prepared_statements.

The server holds a client's statements under the pooler's names. For such SQL they are made under the client's
own, until the server is next ready for a query.
"""

from poolwarden.engine.session import handover
from poolwarden.engine.session import hints as hinting
from poolwarden.engine.session.conversation import BackendState, Conversation, Question, Request
from poolwarden.engine.session.hints import Hints
from poolwarden.engine.session.statements import Statement
from poolwarden.protocol import messages


def close_surplus(conversation: Conversation, backend: BackendState) -> None:
    for name in backend.copies.surplus:
        request = Request(messages.CLOSE, True)
        request.copy_name = name
        conversation.expect(request, messages.close(name))
    backend.copies.surplus = []


def read_hints(conversation: Conversation, statement: Statement) -> Hints:
    watchlist = conversation.common.watchlist
    if statement.hints_version != watchlist.version:
        text = hinting.lowered(statement.sql)
        statement.hints, statement.opening = watchlist.hints(statement.sql, text), hinting.opening(text)
        statement.hints_version = watchlist.version
    return statement.hints


def _executed(conversation: Conversation, hints: Hints) -> dict[bytes, bytes]:
    named = conversation.statements.named
    return {name: named[name].sql for verb, name in hints.statements if verb == "execute" and name in named}


def expose_executed(conversation: Conversation, backend: BackendState, statement: Statement) -> None:
    """The server takes the columns of an EXECUTE from the statement that it names, at Parse and at Describe."""
    hints = read_hints(conversation, statement)
    if hints.statements and not conversation.is_session and conversation.status != messages.FAILED:
        close_surplus(conversation, backend)
        _make(conversation, backend, _executed(conversation, hints))


def expose(conversation: Conversation, backend: BackendState, hints: Hints, bound: bytes = b"") -> None:
    conversation.deallocating = [name for verb, name in hints.statements if verb == "deallocate"]
    if conversation.is_session:
        return
    named = conversation.statements.named
    # DEALLOCATE and PREPARE need only the name to be taken.
    texts = {name: b"" for _, name in hints.statements if name in named}
    if bound in texts:
        texts[bound] = named[bound].sql
    if conversation.status != messages.FAILED:
        texts |= _executed(conversation, hints)
        if hints.flags & hinting.LISTS_STATEMENTS:
            texts = {name: statement.sql for name, statement in named.items()}
            backend.copies.drop_all()
            handover.drop_own_statements(backend)
            close_surplus(conversation, backend)
    _make(conversation, backend, texts)


def _make(conversation: Conversation, backend: BackendState, texts: dict[bytes, bytes]) -> None:
    named = conversation.statements.named
    is_apart = conversation.status == messages.IDLE and not conversation.is_batch_open
    for name in conversation.exposed:
        texts.pop(name, None)
    for name, sql in texts.items():
        conversation.exposed.append(name)
        data = messages.parse(name, sql, named[name].types if sql else b"\0\0")
        if sql:
            conversation.notice(read_hints(conversation, named[name]), sql)
        if is_apart and conversation.unconfirmed is None:
            # In a transaction of its own, a statement that no longer parses fails nothing of the client's.
            # The pooler's own Closes before it end at the same Sync, so their replies are that question's too.
            while (
                backend.pending and backend.pending[-1].is_own and backend.pending[-1].kind == messages.CLOSE
            ):
                backend.pending.pop()
            conversation.expect(Question(0), data + messages.SYNC_MESSAGE)
        else:
            conversation.expect(Request(messages.PARSE, True), data)
