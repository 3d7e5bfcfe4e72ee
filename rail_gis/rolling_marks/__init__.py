"""The rolling-mark catalogue and text parser."""
