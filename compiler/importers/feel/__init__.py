"""FEEL, DMN's expression language: its parser and its translation."""
