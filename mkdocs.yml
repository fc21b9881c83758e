site_name: pyro-corrbm
site_description: Text classification that says how sure it is
use_directory_urls: false  # so that the built folder opens without a server
strict: true
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
exclude_docs: |
  *.py
  __pycache__/
hooks:
  - docs/hooks.py
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.footer, navigation.sections]
plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: numpy
            docstring_section_style: list
            docstring_options: {warn_missing_types: false}
            filters: ["!^_"]
            heading_level: 3
            inherited_members: true
            members_order: source
            merge_init_into_class: true
            show_bases: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}
nav:
  - Getting started: index.md
  - How to:
      - Work from a spreadsheet: cli.md
      - Read and write files: files.md
      - Label in the notebook or the browser: page.md
      - Screen a pile: screening.md
      - Choose what to label: labelling.md
      - Give a text several labels: several-labels.md
      - Use ratings and other ordered classes: ordered.md
      - Combine raters and language models: raters.md
      - Use votes, weights and parents: labels.md
      - Estimate class shares: shares.md
      - Route doubtful texts: decisions.md
      - Read an interval: intervals.md
      - Use words, layers and columns: words.md
      - Check and plot a model: diagnostics.md
      - Fine-tune the encoder: fine-tuning.md
      - Write a prior or guide: own-parts.md
      - Save and load: saving.md
      - Run without PyTorch: export.md
  - The method:
      - Model and training: method.md
      - Metrics: metrics.md
  - Results:
      - Accuracy and calibration: results.md
      - Speed and scale: speed.md
      - Data sets: datasets.md
  - Reference:
      - Python: api.md
      - Architecture: architecture.md
      - Changelog: changelog.md
