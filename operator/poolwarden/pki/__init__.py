"""Certificate authorities, and the certificates that they sign."""
