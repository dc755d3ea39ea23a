"""Reports on the trees of a compiled spec.

comparison   measures a declaration's tree and its alternatives
changes      compares two versions of a spec
text_output  formats either for a terminal or as Markdown
outline      flattens a tree into labelled entries with probabilities
graphs       renders an outline as DOT or SVG
forms        serializes fields and branch conditions for the navigator
table_forms  adds a table's rules and results to those
javascript   prints their formulas
source_map   maps each node to lines of the generated module
page         assembles the navigator from the files in `navigator/`
models       renders the page or the SVG of a model that has no spec
"""
