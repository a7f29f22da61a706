# Files are matched by name: `types: [binary]` would pass over Git LFS pointers.
- id: onnxlint
  name: onnxlint
  description: Check ONNX models, and the Python code that loads them
  entry: onnxlint check --changed
  language: python
  # A model's data file may have any name, so only what is surely none is left out.
  exclude: '(?i)\.(md|rst|txt|json|ya?ml|toml|cfg|ini|lock|csv|ipynb|html|css|[jt]sx?|[ch](pp)?|cc|rs|go|java|kt|swift|sh|png|jpe?g|svg)$'
  require_serial: true
- id: onnxlint-fix
  name: onnxlint fix
  description: Repair ONNX models in place, verified by real sessions
  entry: onnxlint fix --in-place
  language: python
  files: '(?i)\.onnx$'
  require_serial: true
