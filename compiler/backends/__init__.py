"""Back ends: a plan as Python source, as SQL, or as array kernels."""
