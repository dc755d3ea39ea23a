"""From a spec to a module: parse, check, lower, optimise, emit and report."""
