"""A stress test: how much of the fraud that a replay stops would pass if it were retried."""
