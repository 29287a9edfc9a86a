"""Labels, ports, paths and times that more than one part relies on."""

from pathlib import Path

GROUP = "poolwarden.dev"
POOLER_LABEL = f"{GROUP}/pooler"
GRANT_ANNOTATION = f"{GROUP}/grant"
# Orders are annotations of the ConnectionPooler, which GitOps tools leave alone.
PAUSE_ANNOTATION = f"{GROUP}/pause-until"
RECONNECT_ANNOTATION = f"{GROUP}/reconnect"
REBALANCE_ANNOTATION = f"{GROUP}/rebalance"
LONGEST_PAUSE = 3600

CONTAINER = "pooler"
DIRECT_PORT = 6432
PROXY_PORT = 3307
REPORT_PORT = 9127
# This port is bound to loopback, so that only the right to port-forward reads query text.
SNAPSHOT_PORT = 9128

CONFIG_DIR = Path("/etc/poolwarden")
BUNDLE_KEY = "bundle.json"
FALLBACK_KEY = "fallback.json"
STANDING_KEY = "standing.json"
GRANT_FILE = "grant.json"
# This folder outlives a restart of the container.
WORK_DIR = Path("/tmp")
SIGNATURE_HEADER = "Grant-Signature"

# PostgreSQL reserves role names that begin with pg_, so no real role has this one.
PROBE_USER = "pg_poolwarden_probe"
LOOKUP_FUNCTION = "poolwarden.lookup"

# The stages of a drain that do not depend on spec.drainTimeout, in seconds.
REPLACEMENT_WAIT = 30
ENDPOINT_LAG = 3
CLOSING_TIME = 20
# The kubelet asks once a second, and takes a pod for not ready after this many refusals.
READINESS_FAILURES = 3
