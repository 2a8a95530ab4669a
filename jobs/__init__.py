"""One step each: read tables, call pipelines, validate, commit."""
