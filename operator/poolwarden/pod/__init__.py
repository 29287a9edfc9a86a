"""The engine in Kubernetes: mounts, the report, metrics and the drain."""
