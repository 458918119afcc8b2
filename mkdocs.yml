# The manual as a site. Build it with tools/site/build.sh.
site_name: Ferry
strict: true
# So that the site also works when it is opened from disk.
use_directory_urls: false
hooks:
  - tools/site/references.py
theme:
  name: material
  font: false
  features: [content.code.copy, navigation.sections, navigation.footer]
plugins: [search, offline]
markdown_extensions:
  - tables
  - toc:
      permalink: true
  - pymdownx.highlight
  - pymdownx.superfences:
      custom_fences:
        - name: mermaid
          class: mermaid
          format: !!python/name:pymdownx.superfences.fence_code_format
validation:
  omitted_files: warn
  absolute_links: warn
  unrecognized_links: warn
  anchors: warn
nav:
  - Start:
      - index.md
      - tutorial.md
      - choosing.md
      - installing.md
      - changelog.md
  - Tensors and devices:
      - guarantees.md
      - views.md
      - memory.md
      - threads.md
      - graphs.md
      - mpi.md
  - Computing:
      - kernels.md
      - operations.md
      - layers.md
      - operation-support.md
      - building-a-library.md
  - Other code:
      - embedding.md
      - python.md
      - python-extensions.md
  - Backends:
      - cuda.md
      - opencl.md
      - sim.md
      - writing-a-backend.md
  - Reference:
      - C++: cpp/index.html
      - Python: python/index.html
      - examples.md
      - performance.md
      - architecture.md
