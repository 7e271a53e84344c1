site_name: gpuseg
use_directory_urls: false  # The site then also opens from a folder, with no server.
hooks: [scripts/site_pages.py]
watch: [README.md, CHANGELOG.md, gpuseg]

theme:
  name: material
  font: false  # Its fonts would come from the network.
  features: [navigation.sections, navigation.footer, content.code.copy]

# Under --strict, a warning fails the build.
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn

markdown_extensions:
  - toc: {permalink: true}
  - pymdownx.superfences
  - pymdownx.snippets: {check_paths: true}

plugins:
  - search
  - mkdocstrings:
      handlers:
        python:
          paths: [.]
          options:
            docstring_style: null
            extensions: [scripts/site_reference.py]
            filters: ["!^_"]
            heading_level: 3
            members_order: source
            separate_signature: true
            show_bases: false
            show_overloads: false
            show_root_heading: true
            show_source: false

nav:
  - Home: index.md
  - Walk-throughs:
      - guides/plant-cover.md
      - guides/counting-nuclei.md
      - guides/scans-for-ocr.md
      - guides/porosity.md
      - guides/training-labels.md
      - guides/wrong-masks.md
  - Topics:
      - finding.md
      - objects.md
      - channels.md
      - volumes.md
      - maps.md
      - examples.md
      - exports.md
      - methods.md
      - mammograms.md
  - Files:
      - formats.md
      - sources.md
      - remote.md
      - large-data.md
  - Look-up:
      - command.md
      - library.md
      - reference.md
      - performance.md
      - limits.md
      - changelog.md
  - Development:
      - architecture.md
      - contributing.md
