"""One server's budget among several poolers, with outsiders, silent pods and liars."""

from dataclasses import dataclass, field

from hypothesis import given
from hypothesis import strategies as st

from poolwarden.api.pooler import PoolerKey
from poolwarden.plan.budget import Claim, Quota, divide, server_quota
from poolwarden.plan.sharing import GRACE, Stake, part_of
from tests.unit.test_budget import Pod

AVAILABLE = 97


@dataclass
class Pooler:
    name: str
    pods: list
    budget: int | None = None
    stake: Stake | None = field(default=None, repr=False)

    @property
    def share(self):
        return sum(pod.share for pod in self.pods)

    def plan(self, partners, *, outsiders=0, witnessed=None, now=1):
        claims = [Claim(pod.share, pod.committed, pod.wanted, pod.serving) for pod in self.pods]
        total = Claim(
            *(sum(claim[n] for claim in claims) for n in range(3)), any(pod.serving for pod in self.pods)
        )
        key, ceiling = PoolerKey(*self.name.split("/")), server_quota(self.budget or 77, least=2)
        short_since = self.stake.short_since if self.stake else 0
        own = Stake(key, self.name, "", ceiling, bool(self.budget), 2 * len(self.pods), total, short_since)
        seen = witnessed or {stake.mark: stake.claim.committed for stake in partners}
        part = part_of(own, partners, available=AVAILABLE, outsiders=outsiders, witnessed=seen, now=now)
        for pod, share in zip(self.pods, divide(part.quota, claims, room=part.room), strict=True):
            pod.share, pod.committed = share, max(share, pod.committed)
        total = total._replace(share=self.share, committed=sum(pod.committed for pod in self.pods))
        self.stake = own._replace(claim=total, short_since=(short_since or now) if part.is_short else 0)


def step(pooler, poolers, **facts):
    pooler.plan([other.stake for other in poolers if other is not pooler and other.stake], **facts)


def settle(poolers, **facts):
    for _ in range(6):
        for pooler in poolers:
            step(pooler, poolers, **facts)
            for pod in pooler.pods:
                pod.committed = pod.share
    return [pooler.share for pooler in poolers]


def busy(name, budget=None):
    return Pooler(name, [Pod(200)], budget)


@given(
    st.randoms(use_true_random=True), st.lists(st.sampled_from([None, None, 10, 25]), min_size=1, max_size=3)
)
def test_poolers_never_pass_the_budget_together_or_their_own_at_any_step(rng, budgets):
    poolers = [Pooler(f"{rng.choice('ab')}/{n}", [], budget) for n, budget in enumerate(budgets)]
    outsiders, silent = 0, []
    for now in range(1, 150):
        pooler, event = rng.choice(poolers), rng.random()
        pod = rng.choice(pooler.pods) if pooler.pods else None
        if not pod or event < 0.1:
            pooler.pods.append(Pod(2, serving=False))
        elif event < 0.2:
            pooler.pods.remove(pod)
        elif event < 0.25:
            outsiders = rng.choice([0, 0, 30, 60, 120])
        elif event < 0.3:
            silent.append(pod)
            pod.serving = False
        elif event < 0.55:
            pod.wanted, pod.serving = rng.randint(2, 200), True
        elif not any(pod is each for each in silent):
            pod.committed = pod.share
        step(rng.choice(poolers), poolers, outsiders=outsiders, now=now)
        held = [sum(pod.committed for pod in each.pods) for each in poolers]
        assert sum(held) <= 77
        assert all(own <= (each.budget or 77) for own, each in zip(held, poolers, strict=True))


@given(
    st.lists(st.lists(st.integers(2, 200), min_size=1, max_size=3), min_size=1, max_size=4),
    st.integers(0, 60),
)
def test_parts_settle_within_what_outsiders_leave_and_nobody_starves(wants, outsiders):
    poolers = [Pooler(f"{n}/p", [Pod(200) for _ in each]) for n, each in enumerate(wants)]
    settle(poolers)
    for pooler, each in zip(poolers, wants, strict=True):
        for pod, wanted in zip(pooler.pods, each, strict=True):
            pod.wanted = wanted
    shares = settle(poolers, outsiders=outsiders)
    limit = min(77, AVAILABLE - 9 - outsiders)
    assert settle(poolers, outsiders=outsiders) == shares
    assert sum(shares) <= limit
    even = (limit - 3) // len(wants)
    assert all(share >= 0.7 * min(sum(each), even) for share, each in zip(shares, wants, strict=True))


def test_a_lone_busy_pooler_gets_what_the_idle_ones_do_not_need():
    assert settle([busy("a/x"), Pooler("a/y", [Pod(2)]), Pooler("b/z", [Pod(2)])]) == [70, 2, 2]


def test_a_namespace_gains_nothing_by_more_poolers():
    assert settle([busy("a/x"), *(busy(f"b/{n}") for n in range(9))])[0] >= 34


def test_budgets_that_are_set_and_fit_the_server_are_not_cut_to_the_default():
    assert min(settle([busy("a/x", 44), busy("b/y", 44)])) >= 42


def test_outsiders_lower_the_budget_until_they_leave_but_never_unseat_a_pod():
    poolers = [Pooler("a/x", [Pod(200), Pod(200)])]
    assert [settle(poolers, outsiders=count) for count in (11, 60, 97, 0)] == [[74], [25], [4], [74]]


@given(st.lists(st.integers(-(2**70), 2**70), min_size=6, max_size=6), st.booleans(), st.booleans())
def test_whatever_a_partner_reports_it_keeps_only_its_equal_part_or_what_the_server_shows(
    numbers, serving, is_set
):
    total, reserve, least, *claim = numbers
    liar = Stake(
        PoolerKey("b", "y"), "liar", "", Quota(total, 2, reserve), is_set, least, Claim(*claim, serving)
    )
    honest = busy("a/x")
    for now in range(1, GRACE + 5):
        honest.plan([liar], witnessed={"liar": 1}, now=now)
        honest.pods[0].committed = honest.share
    assert 33 <= honest.share <= 74
