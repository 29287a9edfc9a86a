# Each alert has a section in docs/runbook.md. The job label keeps other PgBouncers' exporters out.
- alert: PoolwardenDatabaseUnreachable
  expr: max by (namespace, pooler, server) (poolwarden_server_up) == 0
  for: 2m
  labels: {severity: critical}
  annotations:
    summary: No pod of {{ $labels.namespace }}/{{ $labels.pooler }} can log in to {{ $labels.server }}.

- alert: PoolwardenClientsWaiting
  expr: >-
    max by (namespace, pooler) (max_over_time(pgbouncer_pools_client_maxwait_seconds{job="poolwarden-pooler"}[1m])) > 1
    unless max by (namespace, pooler) (poolwarden_paused) == 1
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: Clients of {{ $labels.namespace }}/{{ $labels.pooler }} wait for server connections.

- alert: PoolwardenClientsRefused
  expr: sum by (namespace, pooler) (increase(poolwarden_refused_clients_total[5m])) > 0
  labels: {severity: critical}
  annotations:
    summary: "{{ $labels.namespace }}/{{ $labels.pooler }} refuses clients at a client limit."

- alert: PoolwardenPaused
  expr: max by (namespace, pooler) (poolwarden_paused) == 1
  for: 5m
  labels: {severity: critical}
  annotations:
    summary: "{{ $labels.namespace }}/{{ $labels.pooler }} is still paused."

- alert: PoolwardenNotReady
  expr: >-
    max by (namespace, pooler) (poolwarden_pooler_condition{type="Ready"}) == 0
    unless max by (namespace, pooler) (poolwarden_pooler_condition{type="Paused"}) == 1
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.namespace }}/{{ $labels.pooler }} is not Ready."

- alert: PoolwardenConditionFailing
  expr: >-
    max by (namespace, pooler, type)
    (poolwarden_pooler_condition{type=~"UsersValid|ConfigApplied|BudgetSufficient|Sized|ClientsFit"}) == 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.type }} of {{ $labels.namespace }}/{{ $labels.pooler }} is False."

- alert: PoolwardenPodDown
  expr: >-
    min by (namespace, pooler, pod)
    ({__name__=~"up|pgbouncer_up", job="poolwarden-pooler"}) == 0
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: Pod {{ $labels.namespace }}/{{ $labels.pod }} does not answer.

- alert: PoolwardenPodRestarted
  expr: sum by (namespace, pooler, pod) (changes(poolwarden_start_time_seconds[15m])) > 0
  labels: {severity: warning}
  annotations:
    summary: The engine died in {{ $labels.namespace }}/{{ $labels.pod }}, and its clients were cut off.

- alert: PoolwardenCpuSaturated
  expr: >-
    sum by (namespace, pooler, pod)
    (rate(poolwarden_cpu_seconds_total[5m]) + rate(poolwarden_cpu_wait_seconds_total[5m])) > 0.9
  for: 10m
  labels: {severity: warning}
  annotations:
    summary: The engine in {{ $labels.namespace }}/{{ $labels.pod }} is short of CPU.

- alert: PoolwardenClientLimitNear
  expr: >-
    sum by (namespace, pooler, pod)
    (pgbouncer_pools_client_active_connections{job="poolwarden-pooler"} + pgbouncer_pools_client_waiting_connections)
    / max by (namespace, pooler, pod) (pgbouncer_config_max_client_connections) > 0.9
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: "{{ $labels.namespace }}/{{ $labels.pod }} has over 90% of the clients that it can take."

- alert: PoolwardenCertificateExpiring
  expr: min by (namespace, pooler) (poolwarden_certificate_expiry_timestamp_seconds) - time() < 7 * 86400
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The certificate of {{ $labels.namespace }}/{{ $labels.pooler }} has less than 7 days left.

- alert: PoolwardenOperatorDown
  expr: absent(poolwarden_operator_leader == 1)
  for: 5m
  labels: {severity: warning}
  annotations:
    summary: No replica of the operator leads.

- alert: PoolwardenReconcileFailing
  expr: sum(rate(poolwarden_operator_reconcile_errors_total[5m])) > 0
  for: 15m
  labels: {severity: warning}
  annotations:
    summary: The operator's passes keep failing.
