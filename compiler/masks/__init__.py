"""What labelers and filters share: a mask's geometry, and counts of its patterns.

A pattern is a number whose bit i is the mask's i-th pixel, in reading order.
"""
