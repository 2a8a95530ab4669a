"""The table study: running it, publishing it, and scoring new patients with its winner."""
