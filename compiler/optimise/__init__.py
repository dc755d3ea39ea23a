"""From a decision table to its cheapest tree.

    problem    what callers pass in and get back
    dense      tables that list every combination of yes-or-no conditions
    rules      tables of rules over many-valued variables
    measure    the cost of any tree for such a table

Both lay their table out as a `grid` and hand it to `exact`, whose inner loops are in
`sweep`. Nothing here imports NumPy or Numba until a table is large enough to need them.
"""
