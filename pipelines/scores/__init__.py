"""Bedside scores, as polars expressions over columns of items."""
