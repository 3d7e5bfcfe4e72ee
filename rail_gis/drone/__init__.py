"""From drone photos to a survey."""
