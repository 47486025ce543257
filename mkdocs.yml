site_name: akg
site_description: An automatic kernel generator for deep learning
site_dir: build/site
use_directory_urls: false  # so that the site also works from files
exclude_docs: "*.py*"
hooks: [docs/site_hooks.py]
watch: [README.md]

theme:
  name: material
  font: false  # the site asks no other host for anything
  features: [content.code.copy, navigation.footer, navigation.sections]
  palette:
    - { media: "(prefers-color-scheme: light)", scheme: default }
    - { media: "(prefers-color-scheme: dark)", scheme: slate }
extra_css: [site.css]

markdown_extensions:
  - pymdownx.highlight
  - pymdownx.superfences
  - toc: { permalink: true, toc_depth: 3 }

validation:
  omitted_files: warn
  unrecognized_links: warn
  anchors: warn

nav:
  - Overview: index.md
  - Tutorial: tutorial.md
  - Writing operators:
      - The language: language.md
      - The operator library: operators.md
      - Calling from Python: python.md
      - Training: training.md
      - Debugging: debugging.md
      - Editors and notebooks: editors.md
  - Models:
      - PyTorch: pytorch.md
      - ONNX: onnx.md
      - Quantisation: quantisation.md
      - MindSpore: mindspore.md
  - Building:
      - Shipping a model: shipping.md
      - Compiling a directory: builds.md
  - Speed:
      - Explaining a kernel: explain.md
      - Steering fusion: fusion.md
      - Tuning: tuning.md
      - Performance: performance.md
  - Backends:
      - CPU: cpu.md
      - GPU: gpu.md
      - NPU: npu.md
      - Plugins: plugins.md
  - Reference:
      - Commands: cli.md
      - Compatibility: compatibility.md
      - Architecture: architecture.md
