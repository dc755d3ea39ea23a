"""The importers' common representation of a table, and its conversion to syntax nodes.

cells         conditions as sets of values
draft         tables of those conditions, records and specs
nodes         factories for syntax nodes
declarations  a draft spec as declarations
"""
