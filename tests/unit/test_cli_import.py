"""`import`."""

import base64
import json
from pathlib import Path

import pytest
import yaml
from hypothesis import given
from hypothesis import strategies as st

from poolwarden.api.pooler import Pooler
from poolwarden.cli.errors import Failure
from poolwarden.cli.importers.access import allowed_databases
from poolwarden.cli.importers.detect import drafts
from poolwarden.cli.importers.draft import Overrides
from poolwarden.cli.importers.ini import parse_ini
from tests.harness.command import poolwarden

SAMPLES = Path(__file__).with_name("samples")
INI, CNPG, CLOUD_SQL = (
    (SAMPLES / name).read_text() for name in ("pgbouncer.ini", "cnpg-pooler.yaml", "cloud-sql.json")
)


def convert(text, **flags):
    """The spec, and the notes."""
    (draft,) = drafts(text, Overrides(**flags))
    manifest = draft.finish(Overrides(**flags))
    Pooler.model_validate(manifest)
    return manifest["spec"], "\n".join(draft.left_out + draft.to_do)


@pytest.mark.parametrize("text", [INI, CNPG, CLOUD_SQL], ids=["ini", "cnpg", "cloud-sql"])
def test_the_output_renders_and_holds_no_password(text):
    done = poolwarden("import", "-", stdin=text)
    assert "hunter2" not in done.stdout + done.stderr
    assert "Not carried over" in done.stderr
    poolwarden("render", "-", stdin=done.stdout)


def test_an_ini():
    spec, notes = convert(INI, vcpus=8)
    assert (spec["database"]["host"], spec["database"]["vcpus"]) == ("db.example.com", 8)
    assert spec["allowedDatabases"] == ["orders", "orders_session", "orders_ro", "legacy"]
    assert spec["databases"] == [
        {"name": "orders", "maxPoolSize": 40},
        {"name": "orders_session", "database": "orders", "poolMode": "session"},
        {"name": "orders_ro", "database": "order book", "host": "replica.example.com", "port": 5433},
    ]
    assert spec["users"][0] == {
        "secret": {"name": "orders-reports"},
        "poolMode": "session",
        "maxServerConnections": 10,
    }
    assert spec["pooling"] == {
        "poolMode": "transaction",
        "maxPoolSize": 30,
        "minPoolSize": 2,
        "maxClientConnections": 2000,
        "queryWaitTimeout": 15,
        "maxServerConnectionsPerDatabase": 80,
        "ignoreStartupParameters": ["search_path"],
    }
    assert "legacy: user" in notes


def test_an_ini_that_says_little_keeps_pgbouncers_defaults():
    spec, _ = convert("[databases]\n* = host=db auth_user=lookup\n")
    assert spec["pooling"] == {"poolMode": "session", "maxPoolSize": 20, "maxClientConnections": 100}
    assert (spec["tls"], spec["database"]["tls"]) == ({"mode": "allow"}, {"mode": "prefer"})
    assert "authQuery" in spec


def test_a_server_on_the_same_machine_needs_a_host():
    text = "[databases]\napp = host=127.0.0.1 port=5433\n"
    with pytest.raises(Failure, match="--host"):
        convert(text)
    assert convert(text, host="db")[0]["database"].items() >= {"host": "db", "port": 5433}.items()


@pytest.mark.parametrize(
    "line", ["default_pool_size = 0", "default_pool_size = 010", "pool_mode = statement", "%include x"]
)
def test_what_has_no_equal_is_listed(line):
    (draft,) = drafts(f"[databases]\n* = host=db\n[pgbouncer]\n{line}\n", Overrides())
    assert line.split()[0] in "".join(draft.left_out)


@given(st.text(st.characters(categories=["L", "N", "P", "S", "Zs"])))
def test_any_quoted_value_is_read_whole(value):
    quoted = value.replace("'", "''")
    entry = parse_ini(f"[databases]\n  a = password = '{quoted}' host=db\n").entries["databases"]["a"]
    assert entry == {"password": value, "host": "db"}


@pytest.mark.parametrize("comment", [" ; comment", "\t# comment", " ;"])
def test_a_comment_after_a_value_is_no_part_of_it(comment):
    spec, _ = convert(
        f"[databases]\na = host=db pool_size=8{comment}\n[pgbouncer]\npool_mode = transaction{comment}\n"
    )
    assert (spec["pooling"]["poolMode"], spec["databases"]) == (
        "transaction",
        [{"name": "a", "maxPoolSize": 8}],
    )


def test_the_sizes_of_the_entry_for_any_database_do_not_reach_the_listed_ones():
    spec, _ = convert(
        "[databases]\n* = host=db pool_size=8\na = host=db\n[pgbouncer]\ndefault_pool_size = 5\n"
    )
    assert (spec["pooling"]["maxPoolSize"], spec["databases"]) == (8, [{"name": "a", "maxPoolSize": 5}])
    assert "allowedDatabases" not in spec


def test_a_limit_of_0_is_no_limit_and_a_fraction_of_a_second_is_not_never():
    settings = "max_db_connections = 0\nmax_user_connections = 0\nquery_timeout = 0.5"
    spec, notes = convert(f"[databases]\na = host=db max_db_connections=0\n[pgbouncer]\n{settings}\n")
    assert spec["pooling"].keys() == {"poolMode", "maxPoolSize", "maxClientConnections", "queryTimeout"}
    assert (spec["pooling"]["queryTimeout"], "databases" in spec, "max_" in notes) == (1, False, False)


def chart(kind="ConfigMap", **files):
    encode = (lambda text: base64.b64encode(text.encode()).decode()) if kind == "Secret" else str
    ports = [{"name": "psql", "port": 5432, "targetPort": "psql"}, {"name": "metrics", "port": 9127}]
    store = {
        "metadata": {"name": "files", "namespace": "shop"},
        "data": {k: encode(v) for k, v in files.items()},
    }
    objects = [
        {"apiVersion": "v1", "kind": kind, **store},
        {"apiVersion": "v1", "kind": "Service", "metadata": {"name": "pgbouncer"}, "spec": {"ports": ports}},
        {
            "apiVersion": "apps/v1",
            "kind": "Deployment",
            "metadata": {"name": "pgbouncer"},
            "spec": {"replicas": 3},
        },
    ]
    return "".join(f"---\n# Source: chart\n{yaml.safe_dump(each)}" for each in objects)


@pytest.mark.parametrize("kind", ["ConfigMap", "Secret"])
def test_a_chart_gives_its_ini_its_other_files_its_port_and_its_replicas(kind):
    files = {
        "pgbouncer.ini": "%include /etc/pgbouncer/databases.ini\n[pgbouncer]\nauth_file = /etc/userlist.txt\n",
        "databases.ini": "[databases]\n* = host=db\n",
        "userlist.txt": '"web" "hunter2"\r\n;a comment\n"a ""b" "md5abc"\n',
    }
    done = poolwarden("import", "-", "--name=shop", stdin=chart(kind, **files))
    pooler = yaml.safe_load(done.stdout)
    assert pooler["metadata"] == {"name": "shop", "namespace": "shop"}
    assert pooler["spec"]["services"] == {"direct": {"extraPorts": [5432]}}
    assert pooler["spec"]["scaling"] == {"minReplicas": 3}
    assert pooler["spec"]["users"] == [{"secret": {"name": name}} for name in ("shop-web", "shop-a-b")]
    assert "hunter2" not in done.stdout + done.stderr
    assert "--secrets" in done.stderr
    web, *_ = yaml.safe_load_all(poolwarden("import", "-", "--secrets", stdin=chart(kind, **files)).stdout)
    assert base64.b64decode(web["data"]["password"]) == b"hunter2"


def test_an_hba_file_gives_each_user_its_databases():
    hba = """
    local all all trust
    host  c      web,batch  0.0.0.0/0  reject
    host  a,"b b",c  web    10.0.0.0 255.0.0.0  md5  # from the cluster
    hostssl sameuser batch  all  md5
    host  all    admin      all  md5
    """
    allowed = allowed_databases(hba, ["web", "batch", "admin", "nobody"])
    assert allowed == {"web": ["a", "b b"], "batch": ["batch"], "nobody": []}


@pytest.mark.parametrize(
    ("text", "cure"),
    [
        ("[databases]\n* = host=$DB_HOST password=hunter2\n", "envsubst"),
        ("[databases]\n* = host=db\n[pgbouncer]\nlisten_port = ${PORT:-5432}\n", "envsubst"),
        ("[databases]\n{{ range .Values.databases }}\n", "running pod"),
        ("replicaCount: 2\nconfig:\n  pgbouncer: {pool_mode: transaction}\n", "helm template"),
        ("config: |\n  [databases]\n  * = host=db\n", "helm template"),
        (chart(other="text"), "kubectl exec"),
        (
            chart(**{"pgbouncer.ini": "[databases]\n* = host=${HOST}\n"}),
            "pgbouncer.ini of ConfigMap files: line 2",
        ),
        ("[databases]\n* = host=db:5432\n", "with no port"),
        (chart(**{"pgbouncer.ini": "[databases]\n%include a\n", "a": "%include a\n"}), "Join the files"),
    ],
)
def test_what_cannot_be_read_gets_a_cure_in_words(text, cure):
    with pytest.raises(Failure) as refusal:
        convert(text)
    assert cure in str(refusal.value)
    assert not any(part in str(refusal.value) for part in ("hunter2", "^", "A-Z"))


def test_a_dollar_sign_in_a_password_is_text():
    assert convert("[databases]\n* = host=db user=a password=$ECRET\n")[0]["database"]["host"] == "db"


def test_a_cloudnativepg_pooler():
    spec, notes = convert(CNPG)
    assert spec["database"]["host"] == "shop-db-ro"
    assert spec["pooling"] == {"poolMode": "transaction", "maxPoolSize": 10, "maxClientConnections": 1000}
    assert spec["scaling"] == {"minReplicas": 3}
    assert spec["podTemplate"] == {"spec": {"nodeSelector": {"tier": "data"}}}
    assert all(name in notes for name in ("reserve_pool_size", "pg_hba", "containers"))


def test_a_cloud_sql_instance_in_any_form_that_gcloud_prints():
    spec, notes = convert(CLOUD_SQL)
    assert (spec["database"]["host"], spec["database"]["machineType"]) == (
        "10.20.0.3",
        "db-perf-optimized-N-16",
    )
    assert spec["pooling"] == {
        "maxPoolSize": 80,
        "minPoolSize": 60,
        "clientConnectionIdleTimeout": 300,
        "serverLifetime": 0,
    }
    assert "IAM" in notes
    assert convert(f"[{CLOUD_SQL}]")[0] == convert(yaml.safe_dump(json.loads(CLOUD_SQL)))[0] == spec


def test_a_shared_cloud_sql_ca_needs_the_name_verified():
    instance = json.loads(CLOUD_SQL.replace("INTERNAL_CA", "CAS_CA")) | {"dnsName": "abc.example.com."}
    database = convert(json.dumps(instance))[0]["database"]
    assert (database["host"], database["tls"]["mode"]) == ("abc.example.com", "verify-full")


def test_mysql_is_refused():
    with pytest.raises(Failure, match="only PostgreSQL"):
        convert(CLOUD_SQL.replace("POSTGRES_17", "MYSQL_8_0"))


@given(st.sampled_from([INI, CNPG, CLOUD_SQL]), st.data())
def test_a_damaged_file_is_converted_or_refused_and_its_password_stays_out(text, data):
    lines = text.splitlines()
    for _ in range(2):
        number = data.draw(st.integers(0, len(lines) - 1))
        cut = data.draw(st.integers(0, len(lines[number])))
        lines[number] = lines[number][:cut] + data.draw(st.sampled_from(["", "0", " []", " null", "'", "é"]))
    try:
        said = convert("\n".join(lines))
    except Failure as refusal:
        said = refusal
    assert "hunter2" not in str(said)
