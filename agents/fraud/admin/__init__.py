"""The fraud pipeline's admin interface: `queries` read it, and `changes` change it."""
