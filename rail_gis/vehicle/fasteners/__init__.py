"""Fastener detection, and aggregation into one row per seat: one side of one rail on one sleeper."""
