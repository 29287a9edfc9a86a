"""PostgreSQL's messages, with no I/O."""
