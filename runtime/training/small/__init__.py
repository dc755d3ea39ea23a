"""Trees with few leaves: bin the columns, search, then settle the thresholds."""
