site_name: logitkit
site_description: "Logistic regression: exact, fast, and plain about data that has no answer."
site_dir: build/site
use_directory_urls: false # So that the pages also open from a disk. Search needs a server.
hooks: [docs/hooks.py]
exclude_docs: |
  hooks.py
  __pycache__/

nav:
  - Start:
      - Overview: index.md
      - guide.md
      - migrating.md
      - tutorial.md
  - Tasks:
      - Fit:
          - families.md
          - fixed-effects.md
          - penalties.md
          - many-fits.md
          - large-data.md
          - descent.md
      - Interpret:
          - inference.md
          - margins.md
          - evaluation.md
      - Deliver:
          - study.md
          - report.md
          - scorecards.md
          - deploying.md
  - Reference:
      - api.md
      - command-line.md
      - formulas.md
      - bins.md
      - files.md
      - separation.md
      - model-format.md
      - limits.md
      - changelog.md
  - Internals:
      - benchmarks.md
      - methods.md
      - Kernels: kernels.md
      - architecture.md
      - contributing.md

validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

theme:
  name: material
  font: false # Web fonts would come from another host.
  features: [content.code.copy, navigation.footer, navigation.sections, navigation.tabs, toc.follow]
extra_css: [style.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc:
      permalink: true

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [src]
          options:
            docstring_options: {returns_multiple_items: false}
            docstring_section_style: list
            group_by_category: false
            heading_level: 3
            inherited_members: true
            line_length: 80
            show_bases: false
            show_labels: false
            show_root_full_path: false
            show_root_heading: true
            show_source: false
