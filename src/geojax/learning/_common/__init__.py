"""Model inputs, kernel weights and distance matrices."""
