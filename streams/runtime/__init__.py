"""Runs a processor exactly once on each event: batches, shards, state, timers and the outbox."""
