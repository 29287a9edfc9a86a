apiVersion: v2
name: poolwarden
description: Managed connection pooling for any PostgreSQL, on Kubernetes
type: application
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"
keywords: [postgresql, pgbouncer, operator]
