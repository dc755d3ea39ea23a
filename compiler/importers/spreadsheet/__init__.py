"""Decision tables in spreadsheets, for the `rows` setting and the `import` command.

conditions, values  the syntax of one cell, and the values in it
header              the names, roles and types that a header row gives
columns             whole columns, with their `else` cells and the default row
band_ranges         a column of band edges, as ranges
band_pairs, bands   two end columns merged into one; the `bands` option
merged_cells        empty cells of a CSV file that may have been merged cells
layout              the position on its sheet of a table whose names are declared
column_translator   a column of that table, as syntax nodes
rows                that table, as statements for the checker
importer            a sheet with no declarations, as a draft table
"""
