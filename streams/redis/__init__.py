"""State in Redis: the fenced commit, finding the server, backups, and relayed requests."""
