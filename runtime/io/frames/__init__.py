"""Conversion of data frames to and from arrays, and the kernels that evaluate tables."""
