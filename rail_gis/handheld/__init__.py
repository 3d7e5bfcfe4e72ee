"""Phone photos of rolling marks: reading one photo, and storing a directory of them as a survey."""
