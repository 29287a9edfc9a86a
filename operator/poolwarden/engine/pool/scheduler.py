"""Hands out server connections within every limit. `fairness` holds the policy.

The scheduler does nothing itself. It returns the client that gets a slot, and lists in `to_open` and
`to_close` what its caller must do. A slot is counted from before its dial until `closed` is called, at the
server's end of file.
"""

from collections.abc import Iterable
from typing import Final

from poolwarden.engine.pool import fairness
from poolwarden.engine.pool.model import BUSY, CLOSING, GONE, IDLE, OPENING, Pool, Share, Slot, Tenant, Waiter

NEVER: Final = 1e18
RETRY_AFTER: Final = 0.25
# While some pool is hungry, idle connections are looked at this often, and so is each busy one as it comes free.
_LOOK_EVERY: Final = 0.01


class Scheduler:
    def __init__(self) -> None:
        self.shares: list[Share] = []
        self.to_open: list[Slot] = []
        self.to_close: list[Slot] = []
        # When `plan` should next be called.
        self.due = NEVER

    def acquire(self, waiter: Waiter, now: float) -> Slot | None:
        """An idle slot, its own last one if that is free. Otherwise the client now waits."""
        pool, slot = waiter.pool, waiter.home
        if slot is not None and slot in pool.claimed:
            del pool.claimed[slot]
        elif pool.unclaimed:
            slot = pool.unclaimed.popitem()[0]
        elif pool.claimed:
            slot = pool.claimed.popitem()[0]
        else:
            waiter.waiting_since = now
            waiter.is_queued = pool.open > pool.opening or pool.tenant.share.is_paused
            self._enqueue(waiter, now)
            return None
        slot.state = BUSY
        waiter.home = slot
        return slot

    def _enqueue(self, waiter: Waiter, now: float) -> None:
        pool = waiter.pool
        if not pool.waiters:
            pool.tenant.waiting[pool] = None
            pool.tenant.share.waiting[pool.tenant] = None
        pool.waiters.append(waiter)
        waiter.is_waiting = True
        if pool.open < pool.max_size:
            is_urgent = not pool.open or (fairness.has_room(pool) and not fairness.is_at_limit(pool.tenant))
            self._plan_at(now if is_urgent else now + _LOOK_EVERY)

    def _note_queue(self, pool: Pool) -> None:
        if not pool.waiters:
            tenant = pool.tenant
            del tenant.waiting[pool]
            if not tenant.waiting:
                del tenant.share.waiting[tenant]

    def withdraw(self, waiter: Waiter) -> None:
        if waiter.is_waiting:
            waiter.is_waiting = False
            waiter.pool.waiters.remove(waiter)
            self._note_queue(waiter.pool)

    def unclaim(self, slot: Slot) -> None:
        """Its last client will not come back."""
        if slot in slot.pool.claimed:
            del slot.pool.claimed[slot]
            slot.pool.unclaimed[slot] = None

    def take(self, slot: Slot) -> None:
        """Makes an idle slot busy, for the pooler's own use."""
        slot.pool.claimed.pop(slot, None)
        slot.pool.unclaimed.pop(slot, None)
        slot.state = BUSY

    def release(self, slot: Slot, now: float) -> Waiter | None:
        """Returns the client that has the slot now, if there is one."""
        pool = slot.pool
        if self.is_due_to_close(slot, now):
            self.close(slot)
            return None
        share = slot.tenant.share
        if (share.waiting or len(slot.tenant.limit.tenants) > 1) and now >= slot.next_look:
            slot.next_look = now + _LOOK_EVERY
            taker = fairness.successor(slot, now)
            if taker is not None and (not fairness.has_room(taker) or fairness.is_at_limit(taker.tenant)):
                self._replace(slot, taker)
                return None
        return self._offer(slot, now, pool.claimed)

    def is_due_to_close(self, slot: Slot, now: float) -> bool:
        return now - slot.born >= slot.pool.lifetime or self._is_unwanted(slot, 0)

    def _is_unwanted(self, slot: Slot, excess: int) -> bool:
        pool, tenant = slot.pool, slot.tenant
        share = tenant.share
        if slot.is_expired or pool.open > pool.max_size:
            return True
        # A pool with several connections gives one up to make a spare again.
        size = share.size + (-fairness.spare(share) if pool.open > 1 else excess)
        if len(share.slots) > size and self._staying(share) > size:
            return True
        limit = tenant.limit
        return limit.used > limit.size and sum([each.open for each in limit.tenants.values()]) > limit.size

    def _staying(self, share: Share) -> int:
        return sum([slot.state != CLOSING or slot.heir is not None for slot in share.slots])

    def _offer(self, slot: Slot, now: float, idle: dict[Slot, None]) -> Waiter | None:
        pool = slot.pool
        if pool.waiters:
            waiter = pool.waiters.popleft()
            self._note_queue(pool)
            waiter.is_waiting, waiter.home, slot.state = False, slot, BUSY
            return waiter
        slot.state, slot.idle_since = IDLE, now
        idle[slot] = None
        return None

    def opened(self, slot: Slot, now: float) -> Waiter | None:
        share = slot.tenant.share
        share.login_seconds += (now - slot.born - share.login_seconds) / 8
        slot.pool.opening -= 1
        slot.state, slot.born = BUSY, now
        self._plan_at(now)
        if self._is_unwanted(slot, share.excess):
            self.close(slot)
            return None
        return self._offer(slot, now, slot.pool.unclaimed)

    def failed(self, slot: Slot, now: float) -> None:
        """The login failed. `closed` follows, when the server has let go."""
        slot.pool.retry_at = now + RETRY_AFTER
        self._leave_pool(slot)

    def close(self, slot: Slot) -> None:
        if slot.state < CLOSING:
            self._leave_pool(slot)
            self.to_close.append(slot)
            self._plan_at(0.0)

    def _leave_pool(self, slot: Slot) -> None:
        pool = slot.pool
        if slot.state <= OPENING:
            pool.opening -= 1
        self.take(slot)
        slot.state = CLOSING
        pool.open -= 1
        pool.closing += 1
        slot.tenant.open -= 1

    def _forget(self, slot: Slot) -> None:
        if slot.state < CLOSING:
            self._leave_pool(slot)
        slot.state = GONE
        slot.pool.closing -= 1
        slot.tenant.limit.used -= 1

    def closed(self, slot: Slot, now: float) -> None:
        self._forget(slot)
        del slot.tenant.share.slots[slot]
        self._plan_at(now)
        heir, slot.heir = slot.heir, None
        if heir is None:
            return
        share, limit = heir.tenant.share, heir.tenant.limit
        is_wanted = len(heir.pool.waiters) > 0 and heir.tenant is heir.pool.tenant and not share.is_paused
        if is_wanted and len(share.slots) < share.size and limit.used <= limit.size:
            self._open(heir, now)
        else:
            self._forget(heir)

    def _promise(self, pool: Pool) -> Slot:
        pool.open += 1
        pool.opening += 1
        pool.tenant.open += 1
        pool.tenant.limit.used += 1
        _send_to_back(pool, pool.tenant)
        return Slot(pool)

    def _open(self, slot: Slot, now: float) -> None:
        share = slot.tenant.share
        slot.state, slot.born, slot.is_excess = OPENING, now, len(share.slots) >= share.size
        share.slots[slot] = None
        self.to_open.append(slot)

    def _replace(self, slot: Slot, taker: Pool) -> None:
        self.close(slot)
        _send_to_back(slot.pool, slot.tenant)
        slot.heir = self._promise(taker)

    def _plan_at(self, when: float) -> None:
        self.due = min(self.due, when)

    def plan(self, now: float) -> None:
        """Gives hungry pools the free slots, and then those of idle connections."""
        due = NEVER
        for share in self.shares:
            if share.waiting and not share.is_paused:
                self._feed(share, now)
                if _could_want_more(share):
                    due = now + _LOOK_EVERY
        self.due = due

    def _feed(self, share: Share, now: float) -> None:
        idle = fairness.idle_slots(self.shares)
        has_grown = True
        while has_grown and (idle or len(share.slots) < share.size + share.excess):
            has_grown = False
            for pool in fairness.hungry_in_order(share, now):
                is_limited = fairness.is_at_limit(pool.tenant)
                if fairness.has_room(pool) and not is_limited:
                    self._open(self._promise(pool), now)
                elif (slot := fairness.victim(pool, idle, now)) is not None:
                    self._replace(slot, pool)
                elif pool.open or is_limited:
                    continue
                else:
                    # What a starving pool cannot have, no other can.
                    return
                has_grown = True

    def warm(self, pool: Pool, now: float) -> None:
        """Opens connections up to the pool's least size, from slots that nobody wants."""
        tenant = pool.tenant
        while (
            pool.open < pool.min_size
            and pool.lifetime > 0
            and fairness.may_grow(pool, now)
            and len(tenant.share.slots) < tenant.share.size - fairness.spare(tenant.share)
            and not fairness.is_at_limit(tenant)
        ):
            self._open(self._promise(pool), now)

    def trim(self, now: float, idle_timeout: float) -> None:
        """Closes the idle connections that are too old, too long unused or too many."""
        for slot in fairness.idle_slots(self.shares):
            pool = slot.pool
            is_unused = 0 < idle_timeout <= now - slot.idle_since and pool.open > pool.min_size
            if is_unused or self.is_due_to_close(slot, now):
                self.close(slot)
        self._plan_at(now)

    def expire(self, slots: Iterable[Slot]) -> None:
        """None of these will begin another transaction."""
        for slot in list(slots):
            slot.is_expired = True
            if slot.state == IDLE:
                self.close(slot)

    def pause(self, share: Share, is_paused: bool) -> None:
        """In a pause no transaction begins, and each connection closes as it comes free."""
        share.is_paused = is_paused
        self.expire(share.slots if is_paused else ())
        self._plan_at(0.0)

    def move(self, pool: Pool, tenant: Tenant, now: float) -> None:
        """From now on the pool's connections are to another server or database."""
        self.expire([slot for slot in pool.tenant.share.slots if slot.pool is pool])
        waiters = list(pool.waiters)
        for waiter in waiters:
            self.withdraw(waiter)
        pool.tenant = tenant
        for waiter in waiters:
            self._enqueue(waiter, now)


def _could_want_more(share: Share) -> bool:
    for tenant in share.waiting:
        for pool in tenant.waiting:
            if pool.open < pool.max_size:
                return True
    return False


def _send_to_back(pool: Pool, tenant: Tenant) -> None:
    if pool in tenant.waiting:
        tenant.waiting[pool] = tenant.waiting.pop(pool)
    tenant.limit.tenants[tenant.share] = tenant.limit.tenants.pop(tenant.share)
    if tenant in tenant.share.waiting:
        tenant.share.waiting[tenant] = tenant.share.waiting.pop(tenant)
