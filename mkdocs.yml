site_name: crfkit
use_directory_urls: false # so that the site also opens from disk
theme:
  name: readthedocs
  highlightjs: false
  navigation_depth: 2
extra_css: [site.css]
hooks: [docs/site_hooks.py]
exclude_docs: |
  /site_hooks.py
  __pycache__/

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - pymdownx.superfences

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: { warn_unknown_params: false, warn_missing_types: false }
            extensions: [docs/site_hooks.py]
            filters: ["!^_"]
            inherited_members: true
            merge_init_into_class: true
            separate_signature: true
            line_length: 90
            show_bases: false
            show_if_no_docstring: true
            show_root_toc_entry: false
            show_source: false

nav:
  - Home: index.md
  - Using it:
      - python.md
      - command-line.md
      - queries.md
      - features.md
      - files.md
      - training.md
      - scaling.md
      - report.md
      - migrating.md
  - Models:
      - models.md
      - relatives.md
      - torch.md
      - networks.md
      - inference.md
      - latent.md
  - API reference:
      - api/crfkit.md
      - api/results.md
      - api/training.md
      - api/networks.md
      - api/latent.md
      - api/torch.md
      - api/report.md
      - api/dask.md
  - Development:
      - benchmarks.md
      - model-file.md
      - architecture.md
      - CONTRIBUTING.md
      - CHANGELOG.md
