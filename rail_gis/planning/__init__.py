"""Maintenance planning: rules, work orders and their schedule."""
