"""Who gets a connection next, and which one closes. It is pure, with the time as an argument."""
