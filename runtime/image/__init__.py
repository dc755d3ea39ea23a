"""Shared by labelers and filters: input validation, bit-packed rows and windows."""
