"""From a new socket to a known client: listeners, TLS, passwords, tokens, certificates and cancel requests."""
