"""Importers that turn DMN models, spreadsheets and trained trees into specs.

dmn, spreadsheet, tree_model  read their source into the tables of `drafts`
feel                          parses DMN's expression language into syntax nodes
drafts                        turns those tables into declarations for `syntax.printer`
checking                      runs the compiler's checks on the result
importing                     the public entry point
"""
