"""Prefect flows: order and retries."""
