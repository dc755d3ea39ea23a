"""Image file readers and writers, and thresholding."""
