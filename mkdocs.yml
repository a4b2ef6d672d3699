site_name: wdro
site_dir: build/site
strict: true
theme: readthedocs
validation:
  anchors: warn
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          options:
            docstring_style: numpy
            docstring_options: { warnings: false }
            show_root_heading: true
            show_source: false
            merge_init_into_class: true
nav:
  - index.md
  - certificate.md
  - radius.md
  - filter.md
  - Modelling:
      - modelling.md
      - chance-constraints.md
      - two-stage.md
      - outlier-robust-ball.md
      - models.md
  - estimators.md
  - studies.md
  - command-line.md
  - transport.md
  - scale.md
  - migrating.md
  - How it works:
      - solver.md
      - mathematics.md
  - Measurements:
      - accuracy.md
      - benchmarks.md
      - theory.md
  - api.md
