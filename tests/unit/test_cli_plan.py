"""`plan`."""

import json
from pathlib import Path

from hypothesis import given, settings
from hypothesis import strategies as st

from poolwarden.api.pooler import Pooler
from poolwarden.cli.offline.fit import fit
from poolwarden.cli.offline.manifest import plan_offline
from poolwarden.cli.offline.proposal import blank_pooler
from tests.harness.command import poolwarden

SHOP = Path(__file__).with_name("samples").joinpath("shop.yaml").read_text()


def plan(*args, stdin=None, code):
    return json.loads(poolwarden("plan", *args, "-o", "json", stdin=stdin, code=code).stdout)["items"][0]


def test_a_manifest_counts_its_autoscalers_maximum():
    result = plan("-", "--max-connections", 200, stdin=SHOP, code=0)
    assert [each["connections"] for each in result["applications"]] == [40 * 4 * 15, 20]
    assert (result["pods"], result["clientRoom"], result["budget"]) == (3, 3000, 157)
    engine = result["applications"][0]["engine"]
    assert engine["pool_timeout"] > 20
    assert engine["pool_recycle"] < 600


def test_a_users_own_limit_cuts_only_its_applications():
    result = plan("-", stdin=SHOP.replace("2500", "800"), code=3)
    assert "of shop from 800 to 2400" in result["problems"][0]
    assert [(a["engine"]["pool_size"], a["engine"]["max_overflow"]) for a in result["applications"]] == [
        (5, 0),
        (2, 0),
    ]


def test_a_limit_that_cannot_be_checked_is_named():
    without_secret = SHOP.partition("---")[2]
    assert "Secret orders-app are not checked" in poolwarden("plan", "-", stdin=without_secret).stderr


def test_flags_alone():
    text = poolwarden("plan", "--vcpus", "db.r6g.2xlarge", "--containers", 100, "--workers", 4, code=3).stdout
    assert "from 5000 to 6000" in text
    assert "create_engine(url, pool_size=5, max_overflow=7, pool_timeout=125," in text


def test_session_mode_needs_a_server_connection_for_each_client():
    flags = ("--vcpus", 4, "--containers", 3, "--max-connections", 40)
    plan(*flags, code=0)
    assert "session mode" in plan(*flags, "--pool-mode", "session", code=3)["problems"][0]


def test_a_budget_too_small_for_the_pods():
    assert (
        "too small" in plan("--vcpus", 64, "--containers", 1, "--max-connections", 25, code=3)["problems"][0]
    )


_SIZES = {
    "containers": st.integers(0, 30),
    "workers": st.integers(1, 8),
    "poolSize": st.integers(1, 20),
    "maxOverflow": st.integers(0, 20),
}


@settings(max_examples=50)
@given(
    st.lists(st.fixed_dictionaries(_SIZES), min_size=1, max_size=3),
    st.integers(1, 32),
    st.integers(1, 3000),
    st.sampled_from(["session", "transaction"]),
)
def test_following_the_advice_fits(workloads, vcpus, limit, mode):
    def check(sizes):
        manifest = blank_pooler()
        manifest["spec"]["pooling"] = {"maxClientConnections": limit, "poolMode": mode}
        manifest["spec"]["clients"] = [each | {"name": f"app{n}"} for n, each in enumerate(sizes)]
        return fit(plan_offline(Pooler.model_validate(manifest), [], vcpus=vcpus))

    before = check(workloads)
    advised = [
        sizes | {"poolSize": engine.pool_size, "maxOverflow": engine.max_overflow}
        for sizes, (_, engine) in zip(workloads, before.applications, strict=True)
        if engine
    ]
    assert not check(advised).problems
    assert (advised == workloads) == (not before.problems)


def test_two_poolers_of_one_server_share_its_budget():
    def fits(*hosts, code):
        poolers = [blank_pooler() | {"metadata": {"name": f"p{n}"}} for n in range(len(hosts))]
        for pooler, host in zip(poolers, hosts, strict=True):
            pooler["spec"]["database"]["host"] = host
        flags = ("--containers", 3, "--max-connections", 100, "--pool-mode", "session")
        return plan("-", *flags, stdin=json.dumps({"items": poolers}), code=code)

    assert fits("one", "two", code=0)["sharedWith"] == []
    shared = fits("one", "one", code=3)
    assert (shared["sharedWith"], shared["partWhenAllAreBusy"]) == (["p1"], 37)
