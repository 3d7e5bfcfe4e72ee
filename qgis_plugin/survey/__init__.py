"""The Survey tab: routes, flights and runs."""
