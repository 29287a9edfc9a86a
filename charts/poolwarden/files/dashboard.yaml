# templates/dashboard.yaml lays the panels out three to a row, and writes Grafana's JSON.
# `queries` maps a legend to its query. The upper-case selector stands for the chosen namespace and pooler.
uid: poolwarden
title: poolwarden
tags: [postgresql, pgbouncer]
schemaVersion: 39
refresh: 30s
graphTooltip: 1
time: {from: now-1h, to: now}
templating:
  list:
    - {name: datasource, type: datasource, query: prometheus}
    - name: namespace
      type: query
      datasource: &datasource {type: prometheus, uid: "${datasource}"}
      query: label_values(poolwarden_config_info, namespace)
      refresh: 2
      sort: 1
    - name: pooler
      type: query
      datasource: *datasource
      query: label_values(poolwarden_config_info{namespace="$namespace"}, pooler)
      refresh: 2
      sort: 1
panels:
  - title: Waiting clients
    description: Clients that need a server connection. `poolwarden why` gives the cause.
    unit: short
    queries:
      "{{user}} on {{database}}": topk(10, sum by (user, database) (pgbouncer_pools_client_waiting_connections{POOLER}))
  - title: Longest wait
    description: The oldest wait under way. At queryWaitTimeout the client gets an error.
    unit: s
    queries:
      "{{user}} on {{database}}": topk(10, max by (user, database) (pgbouncer_pools_client_maxwait_seconds{POOLER}))
  - title: Budget
    description: Server connections over all pods. When wanted stays above the budget, more pods will not help.
    unit: short
    queries:
      "budget {{server}}": max by (server) (poolwarden_pooler_budget_connections{POOLER})
      "used {{server}}": sum by (server) (poolwarden_budget_used_connections{POOLER})
      "wanted {{server}}": sum by (server) (poolwarden_budget_wanted_connections{POOLER})
  - title: Transactions
    description: Transactions a second, by database.
    unit: ops
    queries:
      "{{database}}": topk(10, sum by (database) (rate(pgbouncer_stats_sql_transactions_pooled_total{POOLER}[$__rate_interval])))
  - title: Time per transaction
    description: Means. A gap between the transaction and its queries is time that clients sat idle in it.
    unit: s
    queries:
      in the transaction: >-
        sum(rate(pgbouncer_stats_server_in_transaction_seconds_total{POOLER}[$__rate_interval]))
        / sum(rate(pgbouncer_stats_sql_transactions_pooled_total{POOLER}[$__rate_interval]))
      in its queries: >-
        sum(rate(pgbouncer_stats_queries_duration_seconds_total{POOLER}[$__rate_interval]))
        / sum(rate(pgbouncer_stats_sql_transactions_pooled_total{POOLER}[$__rate_interval]))
      waiting: >-
        sum(rate(pgbouncer_stats_client_wait_seconds_total{POOLER}[$__rate_interval]))
        / sum(rate(pgbouncer_stats_sql_transactions_pooled_total{POOLER}[$__rate_interval]))
  - title: Server connections
    description: Over all pods and pools.
    unit: short
    queries:
      active: sum(pgbouncer_pools_server_active_connections{POOLER})
      idle: sum(pgbouncer_pools_server_idle_connections{POOLER} + pgbouncer_pools_server_used_connections{POOLER})
      logging in: sum(pgbouncer_pools_server_login_connections{POOLER})
  - title: Clients
    description: Connected clients of each pod, on both ports.
    unit: short
    queries:
      "{{pod}}": >-
        sum by (pod) (pgbouncer_pools_client_active_connections{POOLER} + pgbouncer_pools_client_waiting_connections{POOLER})
      limit of a pod: max(pgbouncer_config_max_client_connections{POOLER})
  - title: Refusals and restarts
    description: Clients refused at a client limit, and deaths of the engine.
    unit: short
    queries:
      refused clients: sum(increase(poolwarden_refused_clients_total{POOLER}[$__rate_interval]))
      restarts: sum(changes(poolwarden_start_time_seconds{POOLER}[$__rate_interval]))
  - title: The engine's CPU
    description: It can use one core. Time without a CPU means a CPU limit or a busy node.
    unit: percentunit
    queries:
      "{{pod}}": rate(poolwarden_cpu_seconds_total{POOLER}[$__rate_interval])
      "{{pod}} without a CPU": rate(poolwarden_cpu_wait_seconds_total{POOLER}[$__rate_interval])
  - title: Shares of the budget
    description: The operator moves shares toward the pods that want them.
    unit: short
    queries:
      "{{pod}} {{server}}": poolwarden_budget_share_connections{POOLER}
  - title: Pods
    description: Pods by state and by revision of the configuration.
    unit: short
    queries:
      "on {{revision}}": sum by (revision) (poolwarden_config_info{POOLER})
      "reaching {{server}}": sum by (server) (poolwarden_server_up{POOLER})
      draining: sum(poolwarden_draining{POOLER})
      paused: sum(poolwarden_paused{POOLER})
      rejecting the configuration: sum(poolwarden_config_rejected{POOLER})
  - title: Conditions
    description: 1 is True. `poolwarden status` gives the messages.
    unit: short
    queries:
      "{{type}}": max by (type) (poolwarden_pooler_condition{POOLER})
  - title: Ports
    description: Clients on each port, and new connections by outcome.
    unit: short
    queries:
      "open on {{port}}": sum by (port) (poolwarden_client_connections{POOLER})
      "{{outcome}} a second": sum by (outcome) (rate(poolwarden_logins_total{POOLER}[$__rate_interval]))
  - title: Pinned connections
    description: Server connections that session state ties to one client.
    unit: short
    queries:
      "{{reason}}": sum by (reason) (poolwarden_pinned_connections{POOLER})
  - title: Certificate
    description: Time until the certificate on 6432 expires. The operator renews its own with 30 days left.
    unit: s
    queries:
      left: min(poolwarden_certificate_expiry_timestamp_seconds{POOLER}) - time()
  - title: Operator
    description: For all poolers.
    unit: short
    queries:
      leaders: sum(poolwarden_operator_leader)
      poolers queued: sum(poolwarden_operator_queue_depth)
      passes a second: sum(rate(poolwarden_operator_reconcile_seconds_count[$__rate_interval]))
      failures a second: sum(rate(poolwarden_operator_reconcile_errors_total[$__rate_interval]))
