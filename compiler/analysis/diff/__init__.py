"""Compares the results of two declarations for all inputs at once.

search                evaluates a decision over a box of cases, splitting it at tests
variables             the inputs, lets and computed cells that two versions share
table_search          a table's result in a box of those variables
candidates            concrete cases to evaluate before the solver is called
queries               asks the solver for a case in a box
calls                 the condition that a called table is reached, and call traces
fingerprints          identifies the parts that two specs have in common
regions               merges the boxes whose result changed into few conditions
formatting            writes a box as a condition, in the names of the spec
edits                 the cells, statements and constants whose text changed
tables, trees, masks  the comparison for each kind of declaration
coverage              the rules that no case reaches, in called tables too
test_generation       cases that reach every rule and boundary of a table
"""
