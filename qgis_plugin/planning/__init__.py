"""The Plan tab and its print layout."""
