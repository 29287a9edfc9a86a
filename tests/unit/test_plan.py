"""The planner: pure, repeatable, and careful with what it is given."""

from datetime import timedelta
from pathlib import Path

import pytest
from msgspec.structs import replace

from poolwarden.api.pooler import PoolerKey
from poolwarden.contract.grant import Grant
from poolwarden.contract.message import Backends, Problem, Server
from poolwarden.contract.names import PAUSE_ANNOTATION
from poolwarden.contract.report import Headcount, Holding, Report, ServerState
from poolwarden.plan.budget import Claim, Quota
from poolwarden.plan.logins import MAX_PASSWORD_BYTES
from poolwarden.plan.observed import Pod
from poolwarden.plan.sharing import Stake
from poolwarden.plan.status import status_of
from poolwarden.plan.wanted import plan
from poolwarden.plan.workload import merge
from tests.planning import NOW, login, observed


def reasons(wanted):
    return [problem.reason for problem in wanted.config.logins.problems]


def test_a_second_pass_changes_nothing():
    first = plan(observed())
    assert plan(observed(after=first, now=NOW + timedelta(days=1))).children == first.children


def test_a_password_reaches_only_the_pods_own_secret():
    seen = observed()
    wanted = plan(seen)
    public = [child.manifest for child in wanted.children if child.kind.name != "Secret"]
    assert "hunter2" not in repr([public, wanted.config.bundle, seen, status_of(seen, wanted, [])])


def test_the_client_cas_key_never_enters_a_pod():
    wanted = plan(observed())
    stored = observed(after=wanted)
    key = stored.stored_keys["client-ca.pem"].splitlines()[1]
    assert not any(key in content for content in stored.stored_config.values())


@pytest.mark.parametrize("name", ["app\n", "app\r\n", "\ufeffapp"])
def test_a_user_name_as_a_shell_or_an_editor_writes_it_works(name):
    assert [each.name for each in plan(observed(secrets={"app": login(name)})).config.bundle.logins] == [
        "app"
    ]


@pytest.mark.parametrize(
    "data",
    [
        login("a\nb"),
        login("x" * 64),
        login("pg_poolwarden_probe"),
        login(password="a\0b"),
        login(password="x" * (MAX_PASSWORD_BYTES + 1)),
        {"username": b"\xff", "password": b"x"},
        {"username": b"app", "password": b""},
    ],
)
def test_a_secret_that_cannot_be_used_is_named_and_the_others_work(data):
    wanted = plan(observed(selected={"bad": data}))
    assert [each.name for each in wanted.config.bundle.logins] == ["app"]
    assert "Secret bad" in wanted.config.logins.problems[0].message


def test_two_secrets_may_repeat_a_role_but_not_disagree():
    assert reasons(plan(observed(selected={"twin": login()}))) == []
    assert reasons(plan(observed(selected={"twin": login(password="other")}))) == ["DuplicateUser"]


@pytest.mark.parametrize("name", ["app@shop", "pgbouncer", "poolwarden.probe", "Größe"])
def test_a_user_of_any_name_has_its_limits(name):
    users = [{"secret": {"name": "app"}, "maxServerConnections": 5}]
    wanted = plan(observed({"users": users}, secrets={"app": login(name)}))
    assert (reasons(wanted), wanted.quotas.by_name[f"servers/{name}"].total) == ([], 5)


def test_no_everyday_setting_changes_the_pod_template():
    def template(spec):
        (deployment,) = (child for child in plan(observed(spec)).children if child.kind.name == "Deployment")
        return deployment.manifest["spec"]["template"]

    pooling = {"poolMode": "session", "maxPreparedStatements": 0, "maxClientConnections": 20_000}
    changed = {"pooling": pooling, "drainTimeout": 300, "identity": {"tokenLogin": True}}
    assert template(changed) == template({}) == template({"drainTimeout": 0})
    assert template({"drainTimeout": 301})["spec"]["terminationGracePeriodSeconds"] > 2 * 301


def test_the_server_in_use_keeps_its_tls_settings_until_the_pods_have_switched_over():
    first = plan(observed())
    old, serving = (
        first.config.bundle.primary,
        [Pod("a", report=Report(revision="earlier", holdings={"primary": Holding(9, 1, 2)}))],
    )
    wanted = first
    for host in ("typo.example.com", "typo.example.com", "other.example.com"):
        database = {"host": host, "vcpus": 8, "tls": {"mode": "disable"}}
        wanted = plan(observed({"database": database}, after=wanted, pods=serving))
        bundle = wanted.config.bundle
        assert wanted.grants.standing.primary == old
        assert (bundle.primary_endpoint(old).tls, bundle.primary_endpoint(bundle.primary).tls) == (
            "verify-full",
            "disable",
        )


def test_the_secret_of_release_0_1_still_gives_the_last_good_password():
    stored = {"bundle.json": (Path(__file__).with_name("samples") / "bundle-0.1.0.json").read_bytes()}
    wanted = plan(observed(secrets={"app": None}, stored_config=stored))
    assert [(each.name, each.password) for each in wanted.config.bundle.logins] == [("app", b"hunter2")]


def test_users_and_size_past_the_limits_are_refused_and_the_last_good_bundle_stays():
    many = plan(observed(selected={f"s{n}": login(f"u{n}") for n in range(1000)}))
    assert (len(many.config.bundle.logins), reasons(many)) == (1000, ["TooManyUsers"])

    heavy = {f"s{n}": login(f"u{n}", "x" * 1900) for n in range(300)}
    assert plan(observed(selected=heavy)).reason == "ConfigTooLarge"
    kept = plan(observed(selected=heavy, after=many))
    assert (kept.config.bundle, kept.config.problems[0].reason) == (many.config.bundle, "ConfigTooLarge")


def test_a_missing_ca_never_falls_back_to_the_system_roots():
    spec = {"database": {"tls": {"caSecret": {"name": "ca"}}}}
    blocked = plan(observed(spec, secrets={"app": login(), "ca": None}))
    assert isinstance(blocked, Problem)
    assert "spec.database.tls.caSecret" in blocked.message


@pytest.mark.parametrize(
    ("order", "seconds"), [("2027-01-01T00:01:00Z", 60), ("2027-01-02T00:00:00Z", 0), ("soon", 0)]
)
def test_only_a_pause_that_will_expire_is_passed_on(order, seconds):
    until = plan(observed(annotations={PAUSE_ANNOTATION: order})).grants.standing.pause_until
    assert until == (seconds and NOW.timestamp() + seconds)


def test_no_pod_moves_to_a_new_host_until_all_that_could_write_hold():
    before, moved = plan(observed()), {"database": {"host": "new"}}
    revision = plan(observed(moved, after=before)).config.bundle.revision
    waiting = Report(
        revision=revision, servers={"primary": ServerState()}, holdings={"primary": Holding(9, 1, 2)}
    )
    running = {"ready": True, "started_at": NOW, "grant": replace(before.grants.standing, peer_id=40)}
    holding = plan(observed(moved, after=before, pods=[Pod("a", report=waiting)]))
    held = Pod("a", report=replace(waiting, holding_since=holding.grants.standing.move.since))

    def primary(other):
        wanted = plan(observed(moved, after=holding, pods=[held, other]))
        return {grant.primary.host for grant in wanted.grants.by_pod.values()}

    assert primary(Pod("busy", report=waiting)) == primary(Pod("silent", **running)) == {"db.example.com"}
    assert (
        primary(Pod("no share", report=Report(revision=revision))) == primary(Pod("not started")) == {"new"}
    )


def busy_report(count):
    state = ServerState(max_connections=100, reserved=3)
    return Report(
        servers={"primary": state}, holdings={"primary": Holding(2, 2, 99)}, headcounts={"primary": count}
    )


def test_a_silent_pods_share_is_kept_while_the_server_shows_the_pod_and_no_longer():
    def shares(peers):
        report = busy_report(Headcount(Backends("server"), peers=peers, is_complete=True))
        last = Report(headcounts={"primary": Headcount(Backends("server", (7, 8), 1))})
        grant = Grant(
            1, "", Server("db.example.com", 5432), {"primary": 2}, peaks={"primary": 72}, peer_id=40
        )
        silent = Pod("silent", ready=True, started_at=NOW, grant=grant, last_report=last)
        alive = plan(observed(pods=[Pod("alive", ready=True, report=report), silent])).grants.by_pod["alive"]
        return alive.shares["primary"], [backends.pids for _, backends in alive.orphans]

    assert shares({40: 72}) == (2, [])
    assert shares({}) == (72, [(7, 8)])


@pytest.mark.parametrize(
    ("marks", "identity", "share"), [({}, "ours", 74), ({"m": 1}, "another", 74), ({"m": 1}, "ours", 37)]
)
def test_a_partner_is_a_pooler_that_our_own_pods_see_on_the_server(marks, identity, share):
    report = busy_report(Headcount(Backends("ours"), poolers=marks, is_complete=True))
    other = Stake(
        PoolerKey("theirs", "p"), "m", identity, Quota(77, 2, 3), False, 2, Claim(2, 2, 99, serving=True)
    )
    wanted = plan(observed(pods=[Pod("p", report=report)], stakes={"m": other}))
    assert wanted.grants.by_pod["p"].shares["primary"] == share


def test_a_pod_that_comes_back_does_not_get_its_old_share_before_another_has_given_it_up():
    grant = Grant(5, "", Server("db.example.com", 5432), {"primary": 72})
    report = busy_report(Headcount(Backends("server"), is_complete=True))
    survivor = Pod(
        "a", grant=grant, report=replace(report, grant_serial=5, holdings={"primary": Holding(72, 72, 99)})
    )
    stale = replace(report, grant_serial=1, doubts_grant=True, holdings={"primary": Holding(72, 1, 99)})
    healed = Pod("b", grant=replace(grant, shares={"primary": 2}, peaks={"primary": 72}), report=stale)
    grants = plan(observed(pods=[survivor, healed])).grants.by_pod
    assert (grants["a"].shares["primary"], grants["b"].shares["primary"]) == (37, 2)


def test_a_pooler_that_has_only_begun_to_watch_leaves_room_for_one_that_it_has_not_seen():
    other = Stake(
        PoolerKey("theirs", "p"), "m", "ours", Quota(77, 2, 3), False, 2, Claim(60, 60, 2, serving=True)
    )
    wanted = plan(
        observed(pods=[Pod("p", report=busy_report(Headcount(Backends("ours"))))], stakes={"m": other})
    )
    assert wanted.grants.by_pod["p"].shares["primary"] == 14


@pytest.mark.parametrize(("replica", "each"), [("another", 80), ("the same", 40)])
def test_two_names_of_one_server_share_its_budget(replica, each):
    identities = {"primary": "the same", "reader:5432": replica}
    report = Report(
        servers={name: ServerState(identity=it, max_connections=100) for name, it in identities.items()}
    )
    wanted = plan(observed({"databases": [{"name": "ro", "host": "reader"}]}, pods=[Pod("p", report=report)]))
    assert [quota.total for quota in wanted.quotas.by_name.values()] == [each, each]


@pytest.mark.parametrize(("behind", "seconds", "again"), [(0, 9, False), (1, 1, False), (1, 3, True)])
def test_a_grant_that_a_running_pod_has_not_seen_is_written_again(behind, seconds, again):
    first = plan(observed(pods=[Pod("p", report=Report())]))
    grant = first.grants.by_pod["p"]
    pods = [Pod("p", grant=grant, report=Report(grant_serial=grant.serial - behind))]
    later = plan(observed(after=first, pods=pods, now=NOW + timedelta(seconds=seconds))).grants.by_pod["p"]
    assert (later != grant, later.serial) == (again, grant.serial)


def test_a_pod_template_merges_named_items_and_null_removes():
    ours = {"containers": [{"name": "a", "args": [1], "x": 1}, {"name": "b"}], "gone": 1}
    theirs = {"containers": [{"name": "a", "args": [2]}, {"name": "c"}], "gone": None}
    assert merge(ours, theirs) == {
        "containers": [{"name": "a", "args": [2], "x": 1}, {"name": "b"}, {"name": "c"}]
    }
