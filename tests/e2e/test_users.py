"""Users from Secrets, and from authQuery."""

import subprocess

import psycopg
import pytest
from psycopg.sql import SQL, Identifier, Literal

from poolwarden.contract.names import PROBE_USER
from tests.harness import kube, operator
from tests.harness.postgres import Role
from tests.harness.wait import wait_for

SELECTED = {"pool": "orders"}
PASSWORDS = [
    'it\'s a "quoted" \\ one; #really = %s',
    "line\nbreak\n",
    " padded ",
    "pässwörd\u00a0\u2168\u00ad",
    "\u0627prohibited\u0007",
    "x" * 900,
]


@pytest.fixture(scope="module")
def shared(module_pooler):
    return module_pooler({"userSelector": {"matchLabels": SELECTED}})


def whoami(p, role, **target):
    return p.sql("SELECT session_user", user=role, **target) == [(role.name,)]


def test_any_name_and_password_that_postgresql_accepts_works_and_stays_out_of_sight(shared, postgres):
    names = [f"{odd}{shared.dbname}" for odd in ('a "b", @c', "Größe ", "all", "x'y", "#", "%include ")]
    roles = [postgres.create_role(name, password) for name, password in zip(names, PASSWORDS, strict=True)]
    for n, role in enumerate(roles):
        shared.ns.secret(f"odd-{n}", SELECTED, username=role.name, password=role.password)
    for role in roles:
        wait_for(lambda role=role: whoami(shared, role))
    shared.wait_condition("UsersValid", True)

    pods = [*shared.pods(), *operator.pods()]
    shown = [
        kube.logs(pod["metadata"]["name"], pod["metadata"]["namespace"], pod["spec"]["containers"][0]["name"])
        for pod in pods
    ]
    shown = str([shown, shared.get(), shared.pods(), shared.ns.list("Event")])
    assert not [
        password for password in (shared.role.password, "really", "padded", "x" * 900) if password in shown
    ]


def test_a_wrong_password_and_an_unlisted_role_are_refused_alike(shared, postgres):
    for role in (Role(shared.role.name, "wrong"), postgres.create_role()):
        with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
            shared.connect(role)


def test_a_secret_as_people_write_it_works_or_says_what_is_wrong(shared, postgres):
    role = postgres.create_role()
    shared.ns.secret("echoed", SELECTED, username=f"{role.name}\n", password=f"{role.password}\n")
    message = shared.wait_condition("UsersValid", False, "PasswordRefused")["message"]
    assert role.name in message
    assert "ends in a newline" in message

    shared.ns.secret("echoed", SELECTED, username=f"{role.name}\n", password=role.password)
    shared.wait_condition("UsersValid", True)
    assert whoami(shared, role)


def test_a_broken_secret_blocks_nobody_and_its_user_keeps_the_last_good_password(shared, postgres):
    role = postgres.create_role()
    shared.ns.secret("fragile", SELECTED, username=role.name, password=role.password)
    wait_for(lambda: whoami(shared, role))
    shared.ns.secret("fragile", SELECTED, username=role.name, pass_word=role.password)
    assert (
        "no value under password (it has: pass_word, username)"
        in shared.wait_condition("UsersValid", False)["message"]
    )
    shared.wait_ready()
    assert whoami(shared, role)
    assert whoami(shared, shared.role)

    shared.ns.delete("Secret", "fragile")
    shared.wait_condition("UsersValid", True)
    shared.wait_ready()
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        shared.connect(role)


def test_a_secret_that_comes_late_heals_by_itself(pooler, ns):
    p = pooler({"users": [{"secret": {"name": "late", "usernameKey": "u", "passwordKey": "p"}}]}, wait=False)
    assert "Secret late does not exist" in p.wait_condition("Ready", False, "SecretMissing")["message"]
    ns.secret("late", u=p.role.name, p=p.role.password)
    assert whoami(p.wait_ready(), p.role)


def test_the_probes_role_opens_nothing_without_its_own_password(shared):
    with pytest.raises(psycopg.OperationalError, match="password authentication failed"):
        shared.connect(Role(PROBE_USER, shared.role.password))


def test_auth_query_admits_any_ordinary_role_and_nobody_else(pooler, ns, own_postgres):
    server = own_postgres()
    lookup = server.create_role("poolwarden_lookup")
    ns.secret("lookup", username=lookup.name, password=lookup.password)
    p = pooler({"users": None, "authQuery": {"secret": {"name": "lookup"}}}, postgres=server, wait=False)
    assert "poolwarden sql" in p.wait_condition("UsersValid", False, "LookupFailed")["message"]

    subprocess.run(["sh", "-c", 'poolwarden sql | psql -q "$0"', server.url()], check=True)
    p.wait_condition("UsersValid", True)
    p.wait_ready()
    role = server.create_role()
    assert whoami(p, role)
    assert whoami(p, server.set_password(role, "changed"))

    expired = server.create_role()
    server.sql(SQL("ALTER ROLE {} VALID UNTIL {}").format(Identifier(expired.name), Literal("2001-01-01")))
    for refused in (role, expired, server.admin, lookup):
        with pytest.raises(psycopg.OperationalError, match="FATAL"):
            p.connect(refused)
