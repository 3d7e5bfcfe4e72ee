"""The HTML report, the band diagram and the overview image."""
