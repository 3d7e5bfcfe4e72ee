"""The Map tab and the band diagram."""
