"""Runs a deployment, or connects to one."""
