"""Prices hotel stays with rules in three specs. Run `python -m hotel.service`."""
