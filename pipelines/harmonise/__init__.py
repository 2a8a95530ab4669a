"""From the raw log to encounters and event versions in the dictionary's concepts and units."""
