"""The outer and hole borders of an image's objects, as chain codes and points."""
