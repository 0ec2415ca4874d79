"""A k-means model for each entity, which scores every row and then learns from it."""
