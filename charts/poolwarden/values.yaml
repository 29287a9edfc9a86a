# A release's chart names that release's images. Set both repositories to use a mirror, or your own build.
image:
  repository: localhost/poolwarden/operator
  tag: 0.2.0
  pullPolicy: IfNotPresent

# Versioned apart from the operator: a new tag here restarts every pooler pod.
poolerImage:
  repository: localhost/poolwarden/pooler
  tag: 0.2.0
  pullPolicy: IfNotPresent

# For both images, as [{name: NAME}]. Each must also exist in every namespace that has a pooler.
imagePullSecrets: []

crds:
  # The CRD is upgraded with the release and kept on uninstall.
  install: true

# One replica leads. All of them serve the identity API.
replicas: 2

# Empty watches the whole cluster. With a list, the operator reads and writes in those namespaces only.
watchNamespaces: []

identity:
  # Logging in as a ServiceAccount. It needs two cluster-wide rights: to review tokens and to review access.
  enabled: true

vcpusFrom:
  # What spec.database.vcpusFrom.object may name: namespaced kinds only. The operator gets `get` on each.
  kinds:
    - {group: "", kind: ConfigMap, plural: configmaps}
    - {group: postgresql.cnpg.io, kind: Cluster, plural: clusters}
    # Config Connector
    - {group: sql.cnrm.cloud.google.com, kind: SQLInstance, plural: sqlinstances}
    # AWS Controllers for Kubernetes
    - {group: rds.services.k8s.aws, kind: DBInstance, plural: dbinstances}
    # Crossplane
    - {group: rds.aws.m.upbound.io, kind: Instance, plural: instances}
    - {group: sql.gcp.m.upbound.io, kind: DatabaseInstance, plural: databaseinstances}
    - {group: dbforpostgresql.azure.m.upbound.io, kind: FlexibleServer, plural: flexibleservers}

# Part of the Service names in each pooler's certificate.
clusterDomain: cluster.local

log:
  # debug, info, warning or error
  level: info
  # text or json
  format: text

resources:
  requests: {cpu: 20m, memory: 128Mi}
  limits: {memory: 512Mi}

podAnnotations: {}
priorityClassName: ""
nodeSelector: {}
tolerations: []

monitoring:
  # Each `labels` goes on the object, for the selector of your Prometheus or Grafana.
  podMonitors:
    # For pooler pods and the operator. Needs the Prometheus Operator's CRDs.
    enabled: false
    interval: 30s
    labels: {}
  rules:
    # A PrometheusRule. Needs the Prometheus Operator's CRDs.
    enabled: false
    # Names of alerts to leave out.
    disabled: []
    # Where you publish docs/runbook.md. Each alert then links to its section.
    runbookUrl: ""
    labels: {}
  dashboard:
    # A ConfigMap that Grafana's sidecar loads.
    enabled: false
    labels: {grafana_dashboard: "1"}
