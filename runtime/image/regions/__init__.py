"""Measurements of the objects in a label image, from their runs of pixels."""
