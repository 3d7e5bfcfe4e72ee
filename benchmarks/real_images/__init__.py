"""One benchmark over all real image sets."""
