"""Detection of rolling marks and joints, and their aggregation into rail segments."""
