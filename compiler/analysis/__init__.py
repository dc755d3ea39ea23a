"""Analyses of a table's semantics: column partitions, rule spaces and comparisons."""
