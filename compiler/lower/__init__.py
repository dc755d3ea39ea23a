"""Turns checked declarations into decision tables and trees."""
