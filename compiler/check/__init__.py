"""The checker: converts syntax to the IR, or reports its errors."""
