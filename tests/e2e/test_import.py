"""From a PgBouncer's files, through `import` and `kubectl apply`, to its clients."""

import json
import subprocess

import psycopg
import pytest

from tests.harness import kube
from tests.harness.command import poolwarden
from tests.harness.flood import Census, Flood
from tests.harness.wait import fails, wait_for

INI = """
[databases]
shop = host={one},{primary} port={port} dbname={dbname} pool_size=10 max_db_connections=6 ; the main one
reports = host={one},{primary} port={port} dbname={dbname} pool_size=3 user={batch} password=on-the-server
reads = host={one},{two} port={port} dbname={dbname}

[users]
{batch} = query_timeout=1 idle_transaction_timeout=1

[pgbouncer]
listen_addr = *
listen_port = 5432
auth_type = hba
auth_hba_file = /etc/pgbouncer/pg_hba.conf
auth_file = /etc/pgbouncer/userlist.txt
pool_mode = transaction ; never session
default_pool_size = 5
max_client_conn = 500
query_timeout = 30
idle_transaction_timeout = 60
application_name_add_host = 1
log_connections = 1
verbose = 1
server_tls_sslmode = verify-full
server_tls_ca_file = /etc/pgbouncer/ca.crt
server_tls_cert_file = /etc/pgbouncer/client.crt
server_tls_key_file = /etc/pgbouncer/client.key
"""


@pytest.fixture(scope="module")
def imported(module_ns, module_own_postgres, tmp_path_factory):
    folder, primary = tmp_path_factory.mktemp("pgbouncer"), module_own_postgres()
    web, batch = primary.create_role(), primary.create_role(password="on-the-server")
    dbname = primary.create_database(owner=web)
    ((verifier,),) = primary.sql("SELECT rolpassword FROM pg_authid WHERE rolname = %s", [web.name])
    primary.configure(ssl_ca_file=primary.ca)
    hba = primary.folder / "pg_hba.conf"
    hba.write_text(
        f"hostssl all {web.name},{batch.name} all scram-sha-256 clientcert=verify-ca\n{hba.read_text()}"
    )
    primary.sql("SELECT pg_reload_conf()")
    one, two = primary.standby(), primary.standby()
    hosts = {"primary": primary.host, "one": one.host, "two": two.host, "port": primary.port}
    files = {
        "pgbouncer.ini": INI.format(dbname=dbname, batch=batch.name, **hosts),
        "userlist.txt": f'"{web.name}" "{verifier}"\n"{batch.name}" "for-clients"\n',
        "pg_hba.conf": f"host all {web.name} all scram-sha-256\nhost reports {batch.name} all scram-sha-256\n",
        "ca.crt": primary.ca.read_text(),
        "client.crt": (primary.folder / "server.crt").read_text(),
        "client.key": (primary.folder / "server.key").read_text(),
    }
    for name, text in files.items():
        (folder / name).write_text(text)
    manifests = poolwarden("import", folder / "pgbouncer.ini", "--vcpus=8", "--secrets").stdout
    kube.kubectl("apply", "-n", module_ns.name, "-f", "-", stdin=manifests)
    kube.kubectl("wait", "-n", module_ns.name, "--for=condition=Ready", "--timeout=90s", "cpool/shop")

    def url(user, database):
        login = f"{web.name}:{web.password}" if user == "web" else f"{batch.name}:for-clients"
        return f"postgresql://{login}@shop.{module_ns}.svc/{database}"

    return url, primary, (one, two), dbname


def ask(url, query):
    with psycopg.connect(url, autocommit=True, connect_timeout=10) as connection:
        return connection.execute(query).fetchone()


def test_its_clients_work_with_only_the_host_changed(imported):
    url, primary, standbys, _ = imported
    where = "SELECT host(inet_server_addr())"
    assert ask(url("web", "shop"), where) == ask(url("batch", "reports"), where) == (primary.host,)
    seen = set()
    wait_for(lambda: seen.add(*ask(url("web", "reads"), where)) or len(seen) == 2)
    assert seen == {each.host for each in standbys}
    shown = subprocess.run(
        ["psql", url("web", "shop"), "-XAtc", "SHOW application_name"], capture_output=True, check=True
    )
    assert shown.stdout.startswith(b"psql - ")


def test_they_reach_what_they_reached_and_no_more(imported):
    url, *_, dbname = imported
    assert all(
        fails(ask, each, "SELECT 1")
        for each in (url("batch", "shop"), url("web", dbname), url("web", "postgres"))
    )


def test_the_timeouts_of_a_user_hold(imported):
    url, *_ = imported
    with pytest.raises(psycopg.errors.QueryCanceled):
        ask(url("batch", "reports"), "SELECT pg_sleep(20)")
    with psycopg.connect(url("batch", "reports")) as forgetful:
        forgetful.execute("SELECT 1")
        assert ask(url("web", "shop"), "SELECT pg_sleep(2)")
        with pytest.raises(psycopg.errors.IdleInTransactionSessionTimeout):
            forgetful.execute("SELECT 1")


@pytest.mark.parametrize(("user", "database"), [("web", "shop"), ("batch", "reports")])
def test_a_limit_over_both_pods_and_a_pool_size_on_each_hold(imported, user, database):
    url, primary, _, dbname = imported
    role = ask(url(user, database), "SELECT current_user")[0]
    with (
        Census(primary, f"datname = '{dbname}' AND usename = '{role}'") as census,
        Flood([url(user, database)] * 40) as flood,
    ):
        wait_for(lambda: census.latest == 6 and flood.done.total() > 150)
    assert (census.peak, flood.errors) == (6, {})


def test_logins_are_logged_and_the_user_with_a_verifier_is_valid(imported, module_ns):
    url, *_ = imported
    role = ask(url("web", "shop"), "SELECT current_user")[0]
    log = "".join(kube.logs(pod["metadata"]["name"], module_ns.name) for pod in module_ns.list("Pod"))
    assert f'login user="{role}" database="shop"' in log
    assert "DEBUG" in log
    status = json.loads(poolwarden("status", "shop", "-n", module_ns, "-o", "json").stdout)
    assert {each["type"]: each["status"] for each in status["conditions"]}["UsersValid"] == "True"
