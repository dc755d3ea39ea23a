"""Evaluates a table for many rows at once, as arrays.

interval_index  the class of each value of one column
table_kernel    from the classes of all columns to each row's outcome
functions       the mapping from each operator to its implementation on columns
decimals        exact arithmetic on decimals, as scaled integers
exponents       the trailing zeros of each computed decimal, for a column of objects
merging         one column from the parts that were evaluated for some of its rows
reductions      one value from the items of each row's list
expressions     the IR's expressions, for a batch of rows
driver          each row's outcome, or else that the generated function must decide it
input_series    a frame's inputs, with records split into their fields
input_columns   the columns for a batch of those inputs
frames          the driver's front end for a data frame
cases           the driver's front end for a file of cases
output_dtypes   the dtype of each output column
output_series   a computed output, as a Polars series or as objects
parquet         the schema of a Parquet file of results
"""
