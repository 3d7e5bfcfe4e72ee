"""Coordinates only: cameras, poses, terrain, routes and chainage."""
