"""Truth tables as a few `&`, `|`, `^` and `~` lines that decide 64 cases at once.

`gates` holds the gates, `minimise` finds few of them for a truth table, `bit_vectors`
does arithmetic with them, and `bdd` replaces truth tables that are too large.
"""
