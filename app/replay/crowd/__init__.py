"""A replay of a crowd's reports."""
