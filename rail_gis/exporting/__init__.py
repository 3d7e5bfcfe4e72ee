"""Exports of an inventory to other formats."""
