"""Text to syntax: `parser.parse` returns the `nodes` of a spec, with their spans."""
