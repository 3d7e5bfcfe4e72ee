"""Loading, tiling and augmentation of training images."""
