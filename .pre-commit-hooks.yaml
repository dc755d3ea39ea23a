- id: treewright
  name: treewright compile --check
  description: Fails when a generated module is not what its spec compiles to.
  language: python
  entry: treewright compile --check
  # A module also goes stale when it is edited, or its data or workbook changes,
  # so check every spec.
  args: ["."]
  pass_filenames: false
  always_run: true
- id: treewright-fmt
  name: treewright fmt
  description: Aligns the tables of specs, and normalizes their whitespace.
  language: python
  entry: treewright fmt
  files: \.tw$
