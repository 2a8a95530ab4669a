"""From a site's files, in any layout, to the one raw log."""
