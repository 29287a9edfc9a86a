"""Pod metrics, and the chart's alerts and dashboard, with real Prometheus tools."""

import json
import re
import subprocess
import time
from concurrent.futures import ThreadPoolExecutor
from datetime import UTC, datetime, timedelta
from pathlib import Path

import psycopg
import pytest
import yaml

from poolwarden.contract.names import PAUSE_ANNOTATION, PROXY_PORT
from tests.harness import connector, kube, prometheus
from tests.harness.chart import of_kind, render
from tests.harness.network import endpoint
from tests.harness.prometheus import Scrape
from tests.harness.wait import wait_for

CLIENT_LIMIT = 10


@pytest.fixture(scope="module")
def orders(module_pooler):
    pooling = {"maxPoolSize": 1, "maxClientConnections": CLIENT_LIMIT}
    orders = module_pooler({"pooling": pooling, "budget": {"connections": 8}})
    orders.sql("SELECT 1")
    return orders


@pytest.fixture(scope="module")
def manifests(module_ns):
    on = {"enabled": True}
    monitoring = {"podMonitors": on | {"interval": "1s"}, "rules": on, "dashboard": on}
    return render({"monitoring": monitoring, "watchNamespaces": [module_ns.name]})


@pytest.fixture(scope="module")
def rules(manifests):
    (manifest,) = of_kind("PrometheusRule", manifests)
    return manifest["spec"]


@pytest.fixture(scope="module")
def query(orders, manifests, tmp_path_factory):
    with prometheus.scraping(
        of_kind("PodMonitor", manifests), tmp_path_factory.mktemp("prometheus")
    ) as query:
        wait_for(lambda: query("pgbouncer_up == 1") and query("poolwarden_operator_leader == 1"), 60)
        yield query


def scrape(pooler):
    (pod,) = pooler.pods()
    return Scrape(pod)


def promtool(*args, **options):
    done = subprocess.run(["promtool", *args], capture_output=True, text=True, check=False, **options)
    assert done.returncode == 0, done.stdout + done.stderr


def through_3307(pooler, port):
    return pooler.connect(host="127.0.0.1", port=port, sslmode="disable")


def test_a_scrape_passes_promtool_and_the_docs_name_each_metric(orders):
    seen = scrape(orders)
    promtool("check", "metrics", input=seen.text)
    docs = (kube.CHECKOUT / "docs/monitoring.md").read_text()
    assert [
        name for name in re.findall(r"# TYPE (poolwarden_\w+)", seen.text) if f"`{name}`" not in docs
    ] == []
    assert orders.role.password not in seen.text


def test_a_pool_shows_its_clients_and_their_wait(orders):
    pool = {"database": orders.dbname, "user": orders.role.name}
    with ThreadPoolExecutor() as threads, orders.connect() as holder, holder.transaction():
        threads.submit(orders.sql, "SELECT 1")
        wait_for(lambda: scrape(orders).value("pgbouncer_pools_client_maxwait_seconds", **pool) > 0)
        seen = scrape(orders)

    for state in ("client_active", "client_waiting", "server_active"):
        assert seen.value(f"pgbouncer_pools_{state}_connections", **pool) == 1
    assert seen.value("pgbouncer_databases_current_connections", name=orders.dbname) == 1
    assert seen.value("pgbouncer_config_max_client_connections") == CLIENT_LIMIT
    assert seen.find("pgbouncer_version_info")[0].labels["version"] == "poolwarden"


@pytest.mark.parametrize("prefix", ["pgbouncer_stats", "pgbouncer_stats_totals"])
def test_query_time_is_counted_in_seconds_under_both_of_the_exporters_names(orders, prefix):
    def spent():
        return scrape(orders).value(f"{prefix}_queries_duration_seconds_total", database=orders.dbname)

    before = spent()
    orders.sql("SELECT pg_sleep(0.2)")
    assert 0.2 <= spent() - before < 60


def test_the_pod_shows_its_budget_revision_and_certificate(orders):
    server = endpoint(orders.postgres.host, orders.postgres.port)
    seen = scrape(orders)
    share, held, used = (
        seen.value(f"poolwarden_budget_{part}_connections", server=server)
        for part in ("share", "held", "used")
    )

    assert 1 <= used <= held == share <= 8
    assert seen.value("poolwarden_server_up", server=server) == 1
    assert seen.value("poolwarden_config_info", revision=orders.status()["revision"]) == 1
    assert 89 < (seen.value("poolwarden_certificate_expiry_timestamp_seconds") - time.time()) / 86400 <= 90
    assert seen.value("poolwarden_cpu_seconds_total") > 0


def test_names_stay_text_and_only_a_login_adds_one(orders):
    name = orders.postgres.create_database(f'{orders.dbname}"}} 1\nfake{{a="\\é', owner=orders.role)
    orders.sql("SELECT 1", dbname=name)
    with pytest.raises(psycopg.OperationalError):
        orders.connect(dbname="asked_for_by_a_stranger", password="wrong")
    seen = scrape(orders)

    promtool("check", "metrics", input=seen.text)
    assert {each.labels["database"] for each in seen.samples if "database" in each.labels} == {
        orders.dbname,
        name,
    }
    assert seen.value("pgbouncer_databases") == seen.value("pgbouncer_pools") == 2


def test_refused_clients_and_those_on_3307_are_counted(orders):
    before = scrape(orders).value("poolwarden_refused_clients_total")
    with connector.tunnel(orders) as port, through_3307(orders, port):
        clients = []
        with pytest.raises(psycopg.OperationalError, match="maxClientConnections"):
            clients.extend(orders.connect() for _ in range(2 * CLIENT_LIMIT))
        for client in clients:
            client.close()
        seen = scrape(orders)

    assert seen.value("poolwarden_client_connections", port=str(PROXY_PORT)) == 1
    assert seen.value("poolwarden_logins_total", port=str(PROXY_PORT), outcome="password") >= 1
    wait_for(lambda: scrape(orders).value("poolwarden_refused_clients_total") > before)


def test_every_query_of_the_dashboard_returns_data(orders, manifests, query):
    (config_map,) = of_kind("ConfigMap", manifests)
    dashboard = json.loads(config_map["data"]["poolwarden.json"])
    chosen = {"namespace": orders.ns.name, "pooler": orders.name, "__rate_interval": "1m"}

    def ask(expression):
        return query(re.sub(r"\$(\w+)", lambda variable: chosen[variable[1]], expression))

    def has_data(target):
        orders.sql("SELECT 1")
        legend = set(re.findall(r"{{(\w+)}}", target["legendFormat"]))
        return any(
            each["value"][1] != "NaN" and legend <= each["metric"].keys() for each in ask(target["expr"])
        )

    with connector.tunnel(orders) as port:
        through_3307(orders, port).close()
    for variable in dashboard["templating"]["list"][1:]:
        series, label = re.fullmatch(r"label_values\((.*), (\w+)\)", variable["query"]).groups()
        assert [each["metric"][label] for each in ask(series)] == [chosen[variable["name"]]]
    for target in (target for panel in dashboard["panels"] for target in panel["targets"]):
        wait_for(lambda target=target: has_data(target), what=target["expr"])


def test_every_series_that_an_alert_reads_exists_in_the_lab(rules, query):
    for rule in rules["groups"][0]["rules"]:
        query(rule["expr"])
        for selector in re.findall(r"\b(?:poolwarden|pgbouncer)_\w+(?:{.*?})?", rule["expr"]):
            wait_for(lambda selector=selector: query(selector), what=selector)


def test_each_alert_fires_for_its_cause_and_not_for_a_near_miss(rules, tmp_path):
    """A case gives series that make the alert fire, and series that must not."""
    # Every value as text: YAML would read promtool's 0x20 as a hexadecimal number.
    cases = yaml.load(Path(__file__).with_name("alert_cases.yaml").read_text(), yaml.BaseLoader)
    assert cases.keys() == {rule["alert"] for rule in rules["groups"][0]["rules"]}
    pod = 'job="poolwarden-pooler",namespace="shop",pooler="orders",pod="orders-1"'

    def scenario(alert, series, expected):
        return {
            "interval": "1m",
            "input_series": [{"series": name.replace("POD", pod), "values": v} for name, v in series.items()],
            "alert_rule_test": [{"alertname": alert, "eval_time": "20m", "exp_alerts": expected}],
        }

    tests = []
    for alert, case in cases.items():
        firing = {"exp_labels": case["labels"], "exp_annotations": {"summary": case["summary"]}}
        tests += [scenario(alert, case["fires"], [firing]), *(scenario(alert, q, []) for q in case["quiet"])]
    (tmp_path / "rules.yaml").write_text(json.dumps(rules))
    (tmp_path / "tests.yaml").write_text(json.dumps({"rule_files": ["rules.yaml"], "tests": tests}))
    promtool("check", "rules", "rules.yaml", cwd=tmp_path)
    promtool("test", "rules", "tests.yaml", cwd=tmp_path)


def test_a_pause_an_outage_and_a_drain_show(pooler, own_postgres):
    orders = pooler(postgres=own_postgres(), name="troubled")
    (pod,) = orders.pods()

    def pause(until):
        orders.ns.patch(
            "ConnectionPooler", orders.name, {"metadata": {"annotations": {PAUSE_ANNOTATION: until}}}
        )
        wait_for(lambda: Scrape(pod).value("poolwarden_paused") == bool(until))

    pause((datetime.now(UTC) + timedelta(minutes=5)).isoformat())
    pause(None)
    orders.postgres.stop()
    wait_for(lambda: Scrape(pod).value("poolwarden_server_up") == 0)
    assert Scrape(pod).value("pgbouncer_up") == 1
    orders.ns.delete("Pod", pod["metadata"]["name"])
    wait_for(lambda: Scrape(pod).value("poolwarden_draining") == 1)
