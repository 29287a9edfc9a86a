"""Reaching a database server: dialling, logging in, health, addresses and failover."""
