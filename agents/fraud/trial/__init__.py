"""Tries rules on the stored transactions, and changes nothing."""
