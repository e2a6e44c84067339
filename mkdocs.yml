site_name: exacttensor
site_dir: build/site
hooks: [docs/site/hooks.py]
exclude_docs: site/
theme:
  name: readthedocs
  highlightjs: false
markdown_extensions: [tables, pymdownx.superfences]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: null
            inherited_members: true
            show_root_heading: true
            show_root_full_path: false
            show_source: false
            show_bases: false
validation:
  anchors: warn
  omitted_files: warn
nav:
  - index.md
  - Guide:
      - guide/reproduce.md
      - guide/integrals.md
      - guide/identities.md
      - guide/precision.md
      - guide/eigenvalues.md
      - guide/one-variable.md
      - guide/operators.md
      - guide/molecules.md
      - guide/equations.md
      - guide/evolution.md
      - guide/composing.md
      - guide/losses.md
      - guide/tensors.md
      - guide/cubature.md
      - guide/uncertainty.md
      - guide/learning.md
      - guide/csv.md
  - The algebra: [reference/arithmetic.md, reference/bases.md, reference/tensors.md, reference/functions.md, reference/cp.md, reference/operators.md, reference/identities.md]
  - Solvers: [reference/problems.md, reference/solve.md, reference/spectra.md, reference/linear.md, reference/evolution.md, reference/losses.md, reference/black-boxes.md, reference/proofs.md]
  - Learning: [reference/regression.md, reference/density.md, reference/classification.md, reference/csv.md]
  - Experiments: [reference/precision.md, reference/tnn.md]
  - Reference:
      - reference/commands.md
      - reference/api.md
      - api/exacttensor.md
      - api/exacttensor.arithmetic.md
      - api/exacttensor.bases.md
      - api/exacttensor.optimize.md
      - api/exacttensor.certify.md
      - api/exacttensor.learn.md
      - api/exacttensor.datasets.md
      - api/exacttensor.strategies.md
      - reference/files.md
      - figures.md
      - architecture.md
      - CHANGELOG.md
