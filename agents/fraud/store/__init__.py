"""Scored transactions, kept until their labels come and they expire."""
