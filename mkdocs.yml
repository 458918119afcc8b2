# The manual as a site. Build it with tools/site/build.sh.
site_name: Ferry
strict: true
# So that the site also works when it is opened from disk.
use_directory_urls: false
hooks:
  - tools/site/references.py
theme:
  name: readthedocs
  navigation_depth: 3
markdown_extensions:
  - toc:
      permalink: true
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
      - Python:
          - python/ferry.md
          - python/ferry.ops.md
          - python/ferry.sim.md
      - examples.md
      - performance.md
      - architecture.md
