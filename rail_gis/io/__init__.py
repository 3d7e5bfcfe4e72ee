"""Atomic writes, size limits, and readers of tables and configuration files."""
