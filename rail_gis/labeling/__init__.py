"""Training datasets from the decisions in an inventory."""
