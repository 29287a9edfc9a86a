"""queryTimeout and idleTransactionTimeout. The pooler keeps them itself, so no SET of a client can lift them."""

from poolwarden.engine.roster import Member
from poolwarden.protocol import errors, messages

# A statement can catch the cancel, or be stuck where none reaches it.
_ENDS_IN = 5


def _is_overdue(member: Member, timeout: int, now: float) -> bool:
    client, conversation = member.client, member.client.conversation
    if member.running_since is None or member.finished != conversation.finished:
        member.running_since, member.finished, conversation.timed_out = now, conversation.finished, b""
    elapsed = now - member.running_since
    if elapsed < timeout:
        return False
    cause = f"due to the pooler's queryTimeout of {timeout} s"
    if not conversation.timed_out:
        conversation.timed_out = errors.error(errors.CANCELED, f"canceling statement {cause}")
        return True
    if elapsed > timeout + _ENDS_IN:
        client.turn_away(errors.fatal(errors.CANCELED, f"terminating connection {cause}"))
    return False


def enforce(member: Member, now: float) -> bool:
    """For a client that has a server connection. Returns whether its query must now be cancelled."""
    client, conversation, rules = member.client, member.client.conversation, member.entry.rules
    if conversation.is_replication:
        return False
    if conversation.is_running():
        return rules.query_timeout > 0 and _is_overdue(member, rules.query_timeout, now)
    member.running_since = None
    is_in_transaction = conversation.status != messages.IDLE or conversation.has_bound
    if is_in_transaction and 0 < rules.idle_transaction_timeout <= now - client.active_at:
        cause = f"due to the pooler's idleTransactionTimeout of {rules.idle_transaction_timeout} s"
        client.turn_away(errors.fatal(errors.IDLE_IN_TRANSACTION, f"terminating connection {cause}"))
    return False
