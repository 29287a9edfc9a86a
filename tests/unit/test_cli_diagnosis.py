"""The reasoning of `why`, on scenes that are hard to stage."""

import itertools
import json

import pytest
from hypothesis import given
from hypothesis import strategies as st
from msgspec.structs import replace

from poolwarden.api.pooler import Pooler
from poolwarden.cli.diagnosis.backends import without_values
from poolwarden.cli.diagnosis.diagnose import diagnose
from poolwarden.cli.diagnosis.locks import chain
from poolwarden.cli.diagnosis.scene import Scene
from poolwarden.cli.offline.proposal import blank_pooler
from poolwarden.cli.views import top, why
from poolwarden.contract.quotas import PRIMARY
from poolwarden.contract.report import Holding, Report, ServerState
from poolwarden.contract.snapshot import Activity, Backend, Link, Pool, Snapshot

SIZE = 50


def backend(pid, state="active", seconds=0.01, blocked_by=()):
    return Backend(pid, "app", "db", "", state, seconds if state else None, tuple(blocked_by), "SELECT 1")


def pod(
    backends=(), *, waiting=0, wait=5, mode="transaction", opening=0, outside=(), holdings=None, **changes
):
    pool = Pool(
        "db", "app", mode, len(backends) + waiting, waiting, len(backends), 0, opening, wait * bool(waiting)
    )
    pool = replace(pool, size=SIZE, size_field="spec.databases[].maxPoolSize")
    report = Report(
        holdings={PRIMARY: Holding(70, len(backends), 0)} | (holdings or {}),
        servers={PRIMARY: ServerState(max_connections=100, reserved=3)},
    )
    snapshot = Snapshot(
        report=report,
        pools=(pool,),
        links=tuple(Link("app", "db", "10.0.0.1:1", "", each.pid, PRIMARY) for each in backends),
        quotas={"db": PRIMARY},
        clients=pool.clients,
        max_clients=5000,
        refused={},
        cpu=0.2,
        cpu_starved=0,
        transactions_per_second=100,
        activity={PRIMARY: Activity((*backends, *outside), "app", all(each.state for each in backends))},
    )
    return replace(snapshot, **changes)


def scene(*pods, silent=None, conditions=()):
    snapshots = {f"pod{number}": each for number, each in enumerate(pods)}
    stamp = {"observedGeneration": 1, "lastTransitionTime": "2027-01-01T00:00:00Z"}
    fields = ("type", "status", "reason", "message")
    status = {"conditions": [dict(zip(fields, each, strict=True)) | stamp for each in conditions]}
    return Scene(Pooler.model_validate(blank_pooler() | {"status": status}), snapshots, silent or {}, 0)


def many(count, **state):
    return [backend(pid, **state) for pid in range(1, count + 1)]


@pytest.mark.parametrize(
    ("pods", "causes"),
    [
        pytest.param([pod(many(SIZE), waiting=9, wait=0.01)], [], id="a passing queue"),
        pytest.param([pod(many(5, seconds=600))], [], id="slow queries that hold up nobody"),
        pytest.param([pod(many(SIZE)), pod()], [], id="uneven but coping"),
        ([pod([*many(SIZE - 1), backend(99, "idle in transaction", 600)], waiting=9)], ["PoolTooSmall"]),
        ([pod(many(SIZE, state="idle", seconds=9), waiting=1, mode="session")], ["IdleSessions"]),
        ([pod(many(5), waiting=9, holdings={"servers/app": Holding(5, 0, 0)})], ["UserLimitReached"]),
        ([pod(many(5), waiting=9, outside=[backend(n) for n in range(100, 192)])], ["ServerFull"]),
        ([pod(many(5), waiting=9, holdings={"names/db": Holding(5, 0, 0)})], ["DatabaseLimitReached"]),
        ([pod(waiting=9, opening=1)], ["SlowToConnect"]),
        ([pod(many(SIZE), waiting=9, cpu=0.95)], ["CoreSaturated"]),
        ([pod(many(SIZE), cpu=0.95), pod()], ["UnevenPods", "CoreSaturated"]),
        ([pod(refused={"app": 3})], ["ClientLimitReached"]),
        pytest.param(
            [pod(many(2, seconds=9, blocked_by=[0]))], ["LockChain"], id="a prepared transaction, no queue"
        ),
        ([pod(many(1), waiting=9)], ["Unexplained"]),
        ([], ["PodsDown"]),
    ],
)
def test_causes(pods, causes):
    assert [finding.cause for finding in diagnose(scene(*pods)).findings] == causes


def test_hidden_sessions_are_counted():
    hidden = pod(many(SIZE, state=None), waiting=9)
    hidden = replace(hidden, activity={PRIMARY: replace(hidden.activity[PRIMARY], role="other")})
    (note,) = diagnose(scene(hidden)).notes
    assert f"{SIZE} of the connections" in note


def test_a_healthy_pooler_gets_no_note_about_pg_monitor():
    assert diagnose(scene(pod(many(3, state=None)))) == ([], [])


def test_the_cure_names_the_field_that_sets_this_pools_size():
    (finding,) = diagnose(scene(pod(many(SIZE), waiting=9))).findings
    assert "Raise spec.databases[].maxPoolSize to 59" in finding.cure


def test_a_false_condition_is_a_finding_with_a_cure_of_its_own_or_a_note_beside_a_queue():
    restarted = [("Ready", "True", "Ready", ""), ("PodsStable", "False", "PodRestarted", "It died.")]
    (finding,) = diagnose(scene(pod(), conditions=restarted)).findings
    assert (finding.cause, finding.evidence) == ("ConditionFailing", ["It died."])
    assert "kubectl logs --previous" in finding.cure
    busy = diagnose(scene(pod(many(SIZE), waiting=9), conditions=restarted))
    assert [each.cause for each in busy.findings] == ["PoolTooSmall"]
    assert "It died." in busy.notes[0]


def test_an_outage_that_no_pod_reports_any_more_is_over():
    stale = [(kind, "False", "TCPFailed", "Nothing answers.") for kind in ("Ready", "DatabaseReachable")]
    assert diagnose(scene(pod(), conditions=stale)).findings == []


@pytest.mark.parametrize(
    "value",
    ["4111111111111111", "4111.1111", "4.111e+11", ".4111", "0x4111F", "4111_1111", "/* 4111 */", "-- 4111"],
)
def test_no_number_or_comment_of_a_query_is_shown(value):
    shown = without_values(f'SELECT t1.c2, "3d" FROM t1 WHERE id = $12 AND card={value}')
    assert shown.startswith('SELECT t1.c2, "3d" FROM t1 WHERE id = $12 AND card=')
    assert "11" not in shown


def test_a_silent_pod_beside_enough_others_is_only_noted():
    assert diagnose(scene(pod(), silent={"new": "has not started"})) == ([], ["Pod new has not started"])


@given(st.dictionaries(st.integers(1, 6), st.lists(st.integers(0, 7), max_size=3), min_size=1))
def test_a_chain_follows_locks_to_one_who_waits_for_nobody_new(blockers):
    path = chain(min(blockers), {pid: backend(pid, blocked_by=ahead) for pid, ahead in blockers.items()})
    assert all(ahead in blockers[behind] for behind, ahead in itertools.pairwise(path))
    assert set(blockers.get(path[-1], ())) <= set(path)


@given(
    st.text("a '\\$\"-/*\n"),
    st.sampled_from(["", "-- don't\n", "/* it's */", 'ALTER ROLE "o\'x"', "SELECT $1, 'a''b',"]),
    st.sampled_from(["plain", "escaped", "dollar"]),
    st.integers(0, 5),
)
def test_no_string_of_a_query_is_shown_even_when_it_is_cut_off(noise, before, style, cut):
    secret = f"{noise}hunter2{noise}"
    literal = {
        "plain": "'" + secret.replace("'", "''") + "'",
        "escaped": "E'" + secret.replace("\\", "\\\\").replace("'", "\\'") + "'",
        "dollar": f"$q${secret}$q$",
    }[style]
    query = f"{before} PASSWORD {literal}"
    assert without_values(query[: len(query) - cut]).endswith("PASSWORD '…'")


_BACKENDS = st.builds(
    backend,
    st.integers(1, 8),
    st.sampled_from([None, "active", "idle", "idle in transaction (aborted)"]),
    st.sampled_from([0, 2, 100]),
    st.lists(st.integers(0, 9), max_size=2),
)
_PODS = st.builds(
    pod,
    st.lists(_BACKENDS, max_size=4) | st.just(many(SIZE)),
    waiting=st.integers(0, 3),
    opening=st.integers(0, 1),
    cpu=st.sampled_from([0.1, 1]),
)


@given(st.lists(_PODS, max_size=3))
def test_a_long_wait_always_gets_a_cause_and_a_cure(pods):
    seen = scene(*pods)
    diagnosis = diagnose(seen)
    assert diagnosis.findings or not seen.queues
    assert all(finding.cure for finding in diagnosis.findings)
    json.dumps([why.as_json(seen, diagnosis), top.as_json(seen)])
