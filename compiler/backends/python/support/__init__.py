"""Functions that are copied into generated modules, which then need only Python."""
