"""Importing the owner's register, and recording completed work."""
