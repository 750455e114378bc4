"""Alarms on streams of values, which any pipeline may monitor."""
