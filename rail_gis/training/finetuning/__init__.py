"""A user's labelled datasets, prepared for fine-tuning: class mapping, scale, splits and tiles."""
