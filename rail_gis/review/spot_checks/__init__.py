"""Error rates from a random sample of results."""
