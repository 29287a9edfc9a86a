"""The pooler. It knows nothing of Kubernetes."""
