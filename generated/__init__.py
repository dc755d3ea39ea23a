"""The shipped labelers and filters: each module is compiled from the spec beside it."""
