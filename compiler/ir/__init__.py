"""The typed intermediate representation, between the checker and the back ends.

intervals    sets of values
types        the types of values
operators    the table of operators, which uses `functions` and `ranges`
policies     hit policies
nodes        variables, expressions and tables
expressions  analyses and rewrites of expressions
interpreter  evaluates an expression or a table on one input
printing     the text form of types, expressions and tables
tree         decision trees
"""
