"""Export writers, one module for each format family."""
