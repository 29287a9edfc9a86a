"""The tenants of tenants.py."""
