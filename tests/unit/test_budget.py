"""The division of a budget among pods, simulated with pods that confirm late and come and go."""

from dataclasses import dataclass

from hypothesis import given
from hypothesis import strategies as st

from poolwarden.contract.shares import fill
from poolwarden.plan.budget import Claim, divide, needed, server_quota, standing_share

totals = st.integers(0, 500)
leasts = st.sampled_from([2, 3])
wants = st.lists(st.integers(0, 300), min_size=1, max_size=12)


@dataclass
class Pod:
    wanted: int
    serving: bool = True
    share: int = 0
    committed: int = 0


def step(quota, pods):
    shares = divide(quota, [Claim(pod.share, pod.committed, pod.wanted, pod.serving) for pod in pods])
    for pod, share in zip(pods, shares, strict=True):
        pod.share, pod.committed = share, max(share, pod.committed)
    return shares


def settle(quota, pods):
    for _ in range(4):
        shares = step(quota, pods)
        for pod in pods:
            pod.committed = pod.share
    return shares


@given(totals, st.lists(st.tuples(st.integers(0, 9), st.integers(0, 99)).map(sorted), max_size=9))
def test_fill_uses_all_that_it_can_within_the_bounds(extra, bounds):
    total = sum(low for low, _ in bounds) + extra
    shares = fill(total, bounds)
    assert all(low <= share <= high for share, (low, high) in zip(shares, bounds, strict=True))
    assert sum(shares) == min(total, sum(high for _, high in bounds))


@given(totals, leasts, st.randoms(use_true_random=True))
def test_pods_are_never_over_budget_at_any_step(total, least, rng):
    quota, pods = server_quota(total, least=least), []
    for _ in range(60):
        pod, event = rng.choice(pods) if pods else None, rng.random()
        if not pod or event < 0.15:
            pods.append(Pod(0, serving=False))
        elif event < 0.25:
            pods.remove(pod)
        elif event < 0.55:
            pod.wanted, pod.serving = rng.randint(0, 300), rng.random() < 0.8
        else:
            pod.committed = rng.randint(pod.share, pod.committed) if event < 0.7 else pod.share
        shares = step(quota, pods)
        assert sum(pod.committed for pod in pods) <= total
        assert all(share == 0 or share >= least for share in shares)


@given(totals, leasts, wants, st.randoms(use_true_random=True))
def test_shares_settle_and_nobody_starves(total, least, wanted, rng):
    quota, pods = server_quota(total, least=least), [Pod(rng.randint(0, 300)) for _ in wanted]
    settle(quota, pods)
    for pod, want in zip(pods, wanted, strict=True):
        pod.wanted = want
    shares = settle(quota, pods)
    assert step(quota, pods) == shares
    if total >= least * len(pods):
        even = (total - quota.reserve) // len(pods)
        assert all(pod.share >= max(least, 0.75 * min(pod.wanted, even)) for pod in pods)


@given(st.integers(10, 500), st.integers(0, 500), wants)
def test_a_lowered_budget_is_reached(before, after, wanted):
    pods = [Pod(want) for want in wanted]
    settle(server_quota(before, least=2), pods)
    assert sum(settle(server_quota(after, least=2), pods)) <= after


def test_one_busy_pod_gets_what_the_idle_ones_do_not_need():
    assert settle(server_quota(77, least=2), [Pod(200), Pod(2), Pod(2)]) == [70, 2, 2]


def test_a_new_pod_starts_even_while_sessions_hold_every_share():
    quota, pods = server_quota(77, least=2), [Pod(200)]
    settle(quota, pods)
    pods.append(Pod(0, serving=False))
    assert step(quota, pods)[1] == 2


@given(st.integers(1, 16), leasts, st.integers(1, 40))
def test_the_advised_budget_keeps_the_pools_warm(count, least, warm):
    quota = server_quota(needed(count, least=least, warm=warm), least=least)
    assert min(settle(quota, [Pod(least + warm) for _ in range(count)])) >= least + warm


@given(st.integers(100, 5000), st.integers(1, 8))
def test_standing_shares_fit_in_what_the_default_budget_leaves(available, replicas):
    total = available * 80 // 100
    assert total + replicas * standing_share(server_quota(total, least=2), replicas) <= available
