"""The fraud pipeline's admin interface: `queries` read it, and `changes` and `erasure` write."""
