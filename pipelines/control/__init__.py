"""The decisions of change control: what serves at a site, and on what evidence."""
