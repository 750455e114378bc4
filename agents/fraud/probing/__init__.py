"""Finds the fields that people change in order to get through after they have been stopped."""
