"""Installation of the engine into a private virtual environment."""
