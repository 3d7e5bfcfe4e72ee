"""The Review tab: the queue, the spot check and grade marks."""
