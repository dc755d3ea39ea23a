"""A trained tree as a saved model, text, DOT or PMML."""
