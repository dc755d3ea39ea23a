"""Plans to Python: `module` builds the file, and `if_trees` emits any tree."""
