"""Routes and chainage."""
