# For promtool: one sample a minute, judged at minute 20. POD stands for the labels of one pooler pod.
PoolwardenDatabaseUnreachable:
  fires: {'poolwarden_server_up{POD,server="db:5432"}': 1x15 0x4}
  labels: {severity: critical, namespace: shop, pooler: orders, server: "db:5432"}
  summary: No pod of shop/orders can log in to db:5432.
  quiet:
    - {'poolwarden_server_up{POD,server="db:5432"}': 1x19 0}
    - 'poolwarden_server_up{POD,server="db:5432"}': 0x20
      'poolwarden_server_up{namespace="shop",pooler="orders",pod="orders-2",server="db:5432"}': 1x20

PoolwardenClientsWaiting:
  fires: {"pgbouncer_pools_client_maxwait_seconds{POD}": 3x20, "poolwarden_paused{POD}": 0x20}
  labels: &critical {severity: critical, namespace: shop, pooler: orders}
  summary: Clients of shop/orders wait for server connections.
  quiet:
    - {"pgbouncer_pools_client_maxwait_seconds{POD}": 0.5x20}
    - {"pgbouncer_pools_client_maxwait_seconds{POD}": 0x17 3x2}
    - {"pgbouncer_pools_client_maxwait_seconds{POD}": 3x20, "poolwarden_paused{POD}": 1x20}
    - {'pgbouncer_pools_client_maxwait_seconds{job="another-pgbouncer"}': 3x20}

PoolwardenClientsRefused:
  fires: {"poolwarden_refused_clients_total{POD}": 0x18 1 1}
  labels: *critical
  summary: shop/orders refuses clients at a client limit.
  quiet: [{"poolwarden_refused_clients_total{POD}": 0x5 9x14}]

PoolwardenPaused:
  fires: {"poolwarden_paused{POD}": 0x10 1x9}
  labels: *critical
  summary: shop/orders is still paused.
  quiet: [{"poolwarden_paused{POD}": 0x17 1x2}]

PoolwardenNotReady:
  fires: {'poolwarden_pooler_condition{POD,type="Ready"}': 0x20, 'poolwarden_pooler_condition{POD,type="Paused"}': 0x20}
  labels: &pooler {severity: warning, namespace: shop, pooler: orders}
  summary: shop/orders is not Ready.
  quiet:
    - {'poolwarden_pooler_condition{POD,type="Ready"}': 1x14 0x5}
    - {'poolwarden_pooler_condition{POD,type="Ready"}': 0x20, 'poolwarden_pooler_condition{POD,type="Paused"}': 1x20}

PoolwardenConditionFailing:
  fires: {'poolwarden_pooler_condition{POD,type="UsersValid"}': 0x20}
  labels: {severity: warning, namespace: shop, pooler: orders, type: UsersValid}
  summary: UsersValid of shop/orders is False.
  quiet:
    - {'poolwarden_pooler_condition{POD,type="Saturated"}': 0x20}
    - {'poolwarden_pooler_condition{POD,type="ConfigApplied"}': 1x14 0x5}

PoolwardenPodDown:
  fires: {"up{POD}": 1x20, "pgbouncer_up{POD}": 0x20}
  labels: &pod {severity: warning, namespace: shop, pooler: orders, pod: orders-1}
  summary: Pod shop/orders-1 does not answer.
  quiet: [{"up{POD}": 1x17 0x2}, {'up{job="another-pgbouncer"}': 0x20}]

PoolwardenPodRestarted:
  fires: {"poolwarden_start_time_seconds{POD}": 0x10 1x9}
  labels: *pod
  summary: The engine died in shop/orders-1, and its clients were cut off.
  quiet: [{"poolwarden_start_time_seconds{POD}": 0 1x19}]

PoolwardenCpuSaturated:
  fires: {"poolwarden_cpu_seconds_total{POD}": 0+36x20, "poolwarden_cpu_wait_seconds_total{POD}": 0+21x20}
  labels: *pod
  summary: The engine in shop/orders-1 is short of CPU.
  quiet:
    - {"poolwarden_cpu_seconds_total{POD}": 0+48x20, "poolwarden_cpu_wait_seconds_total{POD}": 0+1x20}

PoolwardenClientLimitNear:
  fires:
    'pgbouncer_pools_client_active_connections{POD,user="a"}': 60x20
    'pgbouncer_pools_client_waiting_connections{POD,user="a"}': 35x20
    "pgbouncer_config_max_client_connections{POD}": 100x20
  labels: *pod
  summary: shop/orders-1 has over 90% of the clients that it can take.
  quiet:
    - 'pgbouncer_pools_client_active_connections{POD,user="a"}': 85x20
      'pgbouncer_pools_client_waiting_connections{POD,user="a"}': 0x20
      "pgbouncer_config_max_client_connections{POD}": 100x20

PoolwardenCertificateExpiring:
  fires: {"poolwarden_certificate_expiry_timestamp_seconds{POD}": 518400x20}
  labels: *pooler
  summary: The certificate of shop/orders has less than 7 days left.
  quiet: [{"poolwarden_certificate_expiry_timestamp_seconds{POD}": 691200x20}]

PoolwardenOperatorDown:
  fires: {'poolwarden_operator_leader{pod="a"}': 1x5 stale, 'poolwarden_operator_leader{pod="b"}': 0x20}
  labels: {severity: warning}
  summary: No replica of the operator leads.
  quiet: [{'poolwarden_operator_leader{pod="a"}': 1x5 stale, 'poolwarden_operator_leader{pod="b"}': 0x6 1x13}]

PoolwardenReconcileFailing:
  fires: {poolwarden_operator_reconcile_errors_total: 0+1x20}
  labels: {severity: warning}
  summary: The operator's passes keep failing.
  quiet: [{poolwarden_operator_reconcile_errors_total: 0x17 3x2}]
