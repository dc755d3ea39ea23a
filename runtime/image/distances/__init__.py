"""The exact Euclidean distance transform, and what is built on it."""
