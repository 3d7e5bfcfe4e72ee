"""Camera models, poses, triangulation and bundle adjustment."""
