"""Image and video decoding, tiling, inference and detections, all in pixel coordinates."""
