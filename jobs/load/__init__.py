"""Loading a site: from its files to published events, bins and labels."""
