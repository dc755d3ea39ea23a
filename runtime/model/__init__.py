"""Trained trees, and scoring rows with them."""
