"""Sessions and pinned clients get drainTimeout to finish, and a change of mode replaces no pod."""

from tests.harness import kube
from tests.harness.wait import fails, wait_for


def test_a_session_and_a_pinned_client_end_only_after_drain_timeout_and_between_transactions(pooler):
    p = pooler({"pooling": {"poolMode": "session"}, "drainTimeout": 8})
    born, (old,) = p.incarnations(), (pod["metadata"]["name"] for pod in p.pods())
    with p.connect() as idle, p.connect(autocommit=False) as busy:
        (kept,) = idle.execute("SELECT pg_backend_pid()").fetchone()
        busy.execute("CREATE TABLE kept AS SELECT 1 AS n")
        assert p.change({"pooling": {"poolMode": "transaction", "serverLifetime": 0}}).incarnations() == born

        # A connected client keeps its mode, and a new one has the new mode.
        assert idle.execute("SELECT pg_backend_pid()").fetchone() == (kept,)
        with p.connect() as pinned:
            wait_for(
                lambda: len({pinned.execute("SELECT pg_backend_pid()").fetchone() for _ in range(2)}) == 2
            )
            pinned.execute("CREATE TEMP TABLE mine (n int)")

            p.ns.delete("Pod", old)
            wait_for(lambda: "closing clients" in kube.logs(old, p.ns.name, "pooler"), 60)
            assert idle.execute("SELECT pg_backend_pid()").fetchone() == (kept,)
            assert pinned.execute("SELECT count(*) FROM mine").fetchone() == (0,)
            wait_for(lambda: fails(idle.execute, "SELECT 1") and fails(pinned.execute, "SELECT 1"))
        busy.commit()
    assert p.sql("SELECT n FROM kept") == [(1,)]
    wait_for(lambda: not p.ns.get("Pod", old))


def test_keeping_no_prepared_statements_breaks_none_and_replaces_no_pod(pooler):
    p = pooler()
    born = p.incarnations()
    with p.connect() as prepared:
        assert prepared.execute("SELECT 1", prepare=True).fetchone() == (1,)
        p.change({"pooling": {"maxPreparedStatements": 0}})
        for n in (1, 2, 1):
            assert prepared.execute(f"SELECT {n}", prepare=True).fetchone() == (n,)
    assert p.incarnations() == born
