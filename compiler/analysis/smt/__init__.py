"""Proofs about expressions and tables, with the SMT solver Z3.

Callers use `solver.Solver` and `formulas`. Importing `solver` imports Z3, so import it
only where a proof needs it. `formulas` does not import Z3.
"""
