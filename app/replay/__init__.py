"""Runs files of history through the pipelines, in memory."""
