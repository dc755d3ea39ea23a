"""Translates a table to a query, built from SQLGlot's syntax nodes.

nodes            constructors of syntax nodes
dialects         the interface of an engine, with the common implementation
engines          PostgreSQL, DuckDB and SQLite
shortest_floats  the shortest decimal text of a float
steps            named values, each computed once for a row
functions        operators on text, lists and times, rounding and powers
aggregates       the reduction of a list, on DuckDB
expressions      the IR's expressions, and the mapping from each operator
rule_scan        whether rules can be tested in order, despite lazy values
decisions        a table's rules, and calls of tables
demand           the rows for which each step is needed
scheduling       the guards of the steps, and their order
printing         the text of a query
inputs           the columns of a table's inputs, and their validation
queries          the whole SELECT
model_dialects   the additional column types that a model accepts
model_inputs     a model's inputs, read as `predict` reads them
models           the query for a trained tree
"""
