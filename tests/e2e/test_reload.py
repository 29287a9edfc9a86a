"""Changes reach running pods by reload, and end access only between transactions."""

import pytest

from tests.harness.load import Load
from tests.harness.wait import fails, wait_for


@pytest.fixture(scope="module")
def shared(module_pooler):
    return module_pooler({"database": {"vcpus": 8}})


@pytest.mark.parametrize("changes", [10, pytest.param(50, marks=pytest.mark.long)])
def test_changes_in_a_row_cause_no_error_and_no_restart(shared, changes):
    born = shared.incarnations()
    with Load(shared, short=1, plain=3, asyncpg=2) as load:
        for n in range(changes):
            pooling = {"maxPoolSize": 2 + n % 7, "serverLifetime": 1 + n, "maxPreparedStatements": 10 + n}
            shared.patch({"pooling": pooling | {"sessionIsolation": n % 2 == 1}})
            shared.wait_condition("ConfigApplied", True)
    assert load.errors() == []
    load.assert_exact()
    assert shared.incarnations() == born
    shared.change({"pooling": None})


@pytest.mark.parametrize("removed", ["user", "alias"])
def test_removal_lets_an_open_transaction_end_and_then_really_ends_access(shared, postgres, removed):
    before = shared.get()["spec"]
    if removed == "user":
        target = {"user": shared.add_user(postgres.create_role(options=f"IN ROLE {shared.role.name}"))}
    else:
        target = {"dbname": "doomed"}
        shared.patch({"databases": [{"name": "doomed", "database": shared.dbname}]})
    shared.wait_ready()
    with shared.connect(**target) as idle, shared.connect(**target, autocommit=False) as busy:
        idle.execute("SELECT 1")
        busy.execute(f"CREATE TABLE kept_{removed} AS SELECT 1 AS n")
        shared.change({"users": before["users"], "databases": []})
        busy.execute(f"GRANT SELECT ON kept_{removed} TO PUBLIC")
        busy.commit()
        wait_for(lambda: fails(lambda: (busy.execute("SELECT 1"), busy.commit())))
        wait_for(lambda: fails(lambda: idle.execute("SELECT 1")))
    assert shared.sql(f"SELECT n FROM kept_{removed}") == [(1,)]
    assert all(
        fails(lambda a=address: shared.sql("SELECT 1", host=a, **target)) for address in shared.addresses()
    )
    if removed == "user":
        wait_for(lambda: not shared.backends(target["user"]))
