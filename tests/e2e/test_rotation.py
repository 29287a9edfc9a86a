"""Passwords change, in either order, under connected clients."""

import os

import psycopg
import pytest

from tests.harness import operator, processes
from tests.harness.load import Load
from tests.harness.postgres import Role
from tests.harness.wait import wait_for


@pytest.fixture(scope="module")
def shared(module_pooler):
    p = module_pooler({"database": {"vcpus": 8}})
    born = p.incarnations()
    yield p
    assert p.incarnations() == born


def store(p, role):
    p.ns.secret(p.secret, username=role.name, password=role.password)


def works_everywhere(p, role):
    return all(p.sql("SELECT 1", user=role, host=address) for address in p.addresses())


def finish(p, old, new):
    p.role = new
    p.wait_condition("UsersValid", True)
    wait_for(lambda: works_everywhere(p, new))
    with pytest.raises(psycopg.OperationalError, match="authentication failed"):
        p.connect(old)


def test_the_secret_changes_first_and_even_new_server_connections_keep_working(shared):
    old, new = shared.role, Role(shared.role.name, "secret-first")
    with Load(shared, plain=3) as load:
        store(shared, new)
        assert old.name in shared.wait_condition("UsersValid", False, "PasswordRefused")["message"]
        shared.change({"pooling": {"serverLifetime": 1}})
        before = shared.backends()
        wait_for(lambda: not shared.backends() & before)
        shared.change({"pooling": None})
        load.advance()
        shared.postgres.set_password(old, new.password)
        finish(shared, old, new)
        load.advance()
    assert load.errors() == []


def test_a_pod_that_starts_while_the_secret_is_ahead_of_the_role_serves(pooler):
    p = pooler()
    store(p, Role(p.role.name, "not-set-yet"))
    p.wait_condition("UsersValid", False, "PasswordRefused")
    assert len(p.wait_ready().change({"scaling": {"minReplicas": 2}}).addresses()) == 2
    assert works_everywhere(p, p.role)


def test_the_role_changes_first_and_connected_clients_survive(shared):
    old = shared.role
    with Load(shared, plain=3) as load:
        new = shared.postgres.set_password(old, "role-first")
        assert old.name in shared.wait_condition("UsersValid", False, "PasswordRefused")["message"]
        load.advance()
        store(shared, new)
        finish(shared, old, new)
        load.advance()
    assert load.errors() == []


def test_setting_the_same_password_again_causes_no_error(shared):
    pod = shared.wait_ready().addresses()[0]
    with shared.connect(host=pod) as client:
        shared.postgres.set_password(shared.role, shared.role.password)
        for pid in shared.backends():
            shared.postgres.sql("SELECT pg_terminate_backend(%s, 5000)", [pid])
        assert client.execute("SELECT 1").fetchone() == (1,)
    assert works_everywhere(shared, shared.role)


def test_two_alternating_roles_rotate_with_no_error_at_all(shared, postgres):
    first, users = shared.role, shared.get()["spec"]["users"]
    with Load(shared, short=2) as before:
        second = shared.add_user(postgres.create_role(options=f"IN ROLE {first.name}"))
        shared.wait_ready()
    with Load(shared, dsn=shared.dsn(second), short=2) as after:
        rotated = postgres.set_password(first, "alternating")
        store(shared, rotated)
        finish(shared, first, rotated)
        after.advance()
    assert before.errors() + after.errors() == []
    shared.change({"users": users})


def test_unrelated_secrets_do_not_weigh_on_the_operator(shared):
    leader = operator.leader()
    before = processes.resident_mib(leader)
    for n in range(60):
        shared.ns.secret(f"unrelated-{n}", blob=os.urandom(900_000))
    # Its watch has passed them all once it acts on a later Secret.
    old, new = shared.role, shared.postgres.set_password(shared.role, "after-the-noise")
    store(shared, new)
    finish(shared, old, new)
    assert processes.resident_mib(leader) - before < 20
