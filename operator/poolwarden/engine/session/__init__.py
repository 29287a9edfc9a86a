"""One client's side of the protocol, with no I/O: the relay, prepared statements, settings and pins."""
