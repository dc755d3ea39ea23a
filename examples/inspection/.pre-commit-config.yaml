repos:
  - repo: local
    hooks:
      - id: treewright
        name: treewright compile --check
        language: system
        entry: treewright compile --check inspection.tw
        pass_filenames: false
        always_run: true
      - id: mypy
        name: mypy --strict
        language: system
        entry: mypy --strict pipeline.py
        pass_filenames: false
