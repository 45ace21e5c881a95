"""Metrics, the replay and the report."""
