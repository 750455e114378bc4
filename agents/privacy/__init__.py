"""Continual releases."""
