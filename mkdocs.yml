site_name: declops
site_description: Small, fast CPU ops for NumPy arrays
use_directory_urls: false
hooks: [docs/menu.py]
exclude_docs: /menu.py

theme:
  name: material
  font: false
  features: [content.code.copy, navigation.indexes, search.highlight]

markdown_extensions:
  - tables
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: {permalink: true}

validation:
  anchors: warn
  omitted_files: warn
