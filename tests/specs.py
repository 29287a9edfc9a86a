"""One table of good and bad ConnectionPoolers, for both pydantic and the API server."""

from tests.harness.pooler import merged

SMALLEST = {"database": {"host": "db.example.com", "vcpus": 8}, "users": [{"secret": {"name": "app"}}]}


def manifest(changes=None, name="orders"):
    return {
        "apiVersion": "poolwarden.dev/v1alpha1",
        "kind": "ConnectionPooler",
        "metadata": {"name": name},
        "spec": merged(SMALLEST, changes or {}),
    }


def database(**fields):
    return manifest({"database": fields})


def pooling(**fields):
    return manifest({"pooling": fields})


A_REGULAR_EXPRESSION = r"a-z|0-9|x1f|should match"
PODS = {"pods": {"matchLabels": {"app": "pg"}}}
OBJECT = {"apiVersion": "v1", "kind": "ConfigMap", "name": "size", "fieldPath": "data.tier"}
SECRET = {"secret": {"name": "app"}}

GOOD = {
    "smallest": manifest(),
    "longest name": manifest(name="a" * 57),
    **{f"vcpus {v!r}": database(vcpus=v) for v in (1, "8", 0.5, "0.5", "500m", 128, 2.25)},
    **{
        f"time {t!r}": pooling(serverLifetime=t)
        for t in (0, 2147483, "600", "90s", "10m", "1h", "1h30m", "596h")
    },
    **{f"host {h}": database(host=h) for h in ("10.0.0.1", "fd00::1", "pg.default.svc.", "DB.Example.com")},
    "machine type": database(vcpus=None, machineType="db.r6g.4xlarge"),
    "vcpus from pods": database(vcpus=None, vcpusFrom=PODS),
    "vcpus from an object": database(vcpus=None, vcpusFrom={"object": OBJECT}),
    "odd database name": database(name="my 'größe' db"),
    "equal pool sizes": pooling(minPoolSize=5, maxPoolSize=5),
    "empty section": manifest() | {"spec": SMALLEST | {"pooling": None}},
    "selector only": manifest({"users": None, "userSelector": {"matchLabels": {"pool": "orders"}}}),
    "expression": manifest({"userSelector": {"matchExpressions": [{"key": "pool", "operator": "Exists"}]}}),
    "authQuery only": manifest({"users": None, "authQuery": SECRET}),
    "identity only": manifest({"users": None, "identity": {"roles": [{"serviceAccount": "a", **SECRET}]}}),
    "aliases": manifest(
        {"databases": [{"name": "a", "poolMode": "session"}, {"name": "b", "host": "replica"}]}
    ),
    "hosts": database(host=None, hosts=["a", "fd00::1"], sleepAfter="5m"),
    "replicas": manifest(
        {"databases": [{"name": "ro", "hosts": ["a", "b"], "maxLag": "1m", "fallbackToPrimary": True}]}
    ),
    "limits of a user": manifest(
        {
            "users": [
                SECRET | {"queryTimeout": "99h", "idleTransactionTimeout": 0, "allowedDatabases": ["größe"]}
            ]
        }
    ),
    "another port": manifest({"services": {"direct": {"extraPorts": [5432]}}}),
    "fixed budget": manifest({"budget": {"connections": 200}}),
    "pod template": manifest({"podTemplate": {"spec": {"nodeSelector": {"disk": "ssd"}}}}),
    "clients": manifest(
        {"clients": [{"name": "web", "deployment": "web"}, {"name": "job", "containers": 3}]}
    ),
}

# With a word that the refusal must contain.
BAD = {
    "name too long for a Service": (manifest(name="a" * 58), "metadata.name"),
    "name with a dot": (manifest(name="a.b"), "metadata.name"),
    "name with a digit first": (manifest(name="1st"), "metadata.name"),
    "no size": (database(vcpus=None), "exactly one of vcpus"),
    "two sizes": (database(machineType="db-custom-2-4096"), "exactly one of vcpus"),
    **{
        f"vcpus {v!r}": (database(vcpus=v), "vcpus") for v in (0, -1, "0", "0m", "many", "8 ", True, [8], 1e6)
    },
    "vcpus from two places": (
        database(vcpus=None, vcpusFrom=PODS | {"object": OBJECT}),
        "exactly one of pods",
    ),
    **{
        f"time {t!r}": (pooling(queryWaitTimeout=t), "queryWaitTimeout")
        for t in (-1, 2147484, "2147484", "597h", "1d", "1.5s", "", "10 m", 1.5, "5s\n")
    },
    **{
        f"host {h!r}": (database(host=h), "host")
        for h in ("", "a b", "a\nb", "a\n", "/tmp", "a,b", "db:5432", "a'b")
    },
    "control character in a database": (database(name="a\nb"), "name"),
    "control character in a warm pair": (
        manifest({"users": [SECRET | {"databases": ["a\x07"]}]}),
        "databases",
    ),
    "no host": (database(host=None), "exactly one of host, hosts"),
    "host and hosts": (database(hosts=["a"]), "exactly one of host, hosts"),
    "no hosts": (database(host=None, hosts=[]), "hosts"),
    "a port among the hosts": (manifest({"databases": [{"name": "a", "hosts": ["b:5432"]}]}), "with no port"),
    "fallback from one host": (
        manifest({"databases": [{"name": "a", "fallbackToPrimary": True}]}),
        "needs hosts",
    ),
    "sizes of a database": (
        manifest({"databases": [{"name": "a", "minPoolSize": 2, "maxPoolSize": 1}]}),
        "minPoolSize must",
    ),
    "no allowed database": (manifest({"allowedDatabases": []}), "allowedDatabases"),
    "a Secret's name in capitals": (manifest({"users": [{"secret": {"name": "App"}}]}), "lower-case letters"),
    "a time in words": (pooling(queryTimeout="a minute"), "such as"),
    "a user's time in words": (manifest({"users": [SECRET | {"queryTimeout": "1 min"}]}), "such as 90s"),
    "a user's time too long": (manifest({"users": [SECRET | {"queryTimeout": "600h"}]}), "under 100h"),
    "vcpus in words": (database(vcpus="eight"), "a number of CPUs"),
    "a tab in an allowed database": (
        manifest({"users": [SECRET | {"allowedDatabases": ["a\tb"]}]}),
        "no control character",
    ),
    "unknown log level": (manifest({"log": {"level": "loud"}}), "level"),
    "port 0": (database(port=0), "port"),
    "port as text": (database(port="5432"), "port"),
    "unknown TLS mode": (database(tls={"mode": "strict"}), "mode"),
    "minPoolSize over maxPoolSize": (pooling(minPoolSize=6, maxPoolSize=5), "minPoolSize must not"),
    "minPoolSize over the default": (pooling(minPoolSize=51), "minPoolSize must not"),
    "unlimited pool": (pooling(maxPoolSize=0), "maxPoolSize"),
    "statement mode": (pooling(poolMode="statement"), "poolMode"),
    "misspelt field": (pooling(maxPoolsize=5), "maxPoolsize"),
    "list in a parameter": (pooling(ignoreStartupParameters=["a,b"]), "ignoreStartupParameters"),
    "nobody can log in": (manifest({"users": None}), "nobody could log in"),
    "empty selector": (manifest({"userSelector": {}}), "empty selector"),
    "In with no values": (
        manifest({"userSelector": {"matchExpressions": [{"key": "a", "operator": "In"}]}}),
        "need values",
    ),
    "too many users": (manifest({"users": [SECRET] * 1001}), "1000"),
    "too many aliases": (manifest({"databases": [{"name": f"a{n}"} for n in range(501)]}), "500"),
    "alias twice": (manifest({"databases": [{"name": "twin"}, {"name": "twin"}]}), "twin"),
    "alias with a line break": (manifest({"databases": [{"name": "a\nb"}]}), "name"),
    "two budgets": (manifest({"budget": {"percent": 50, "connections": 9}}), "not both"),
    "percent over 100": (manifest({"budget": {"percent": 101}}), "percent"),
    "minReplicas over maxReplicas": (
        manifest({"scaling": {"minReplicas": 3, "maxReplicas": 2}}),
        "minReplicas must",
    ),
    "clients of no size": (manifest({"clients": [{"name": "web"}]}), "exactly one of containers"),
}
