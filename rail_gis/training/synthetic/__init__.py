"""Training samples from the simulator and from public datasets."""
