# Files are matched by name: `types: [binary]` would pass over Git LFS pointers.
- id: onnxlint
  name: onnxlint
  description: Check ONNX models, and the Python code that loads them
  entry: onnxlint check --changed
  language: python
  additional_dependencies: [".[onnxruntime]"]
  # Only what is surely no model, data file, script, settings or baseline is left out.
  exclude: '(?i)\.(md|rst|txt|ya?ml|cfg|ini|lock|csv|html|css|[jt]sx?|[ch](pp)?|cc|rs|go|java|kt|swift|sh|png|jpe?g|svg)$'
  require_serial: true
- id: onnxlint-fix
  name: onnxlint fix
  description: Repair ONNX models in place, verified by real sessions
  entry: onnxlint fix --in-place
  language: python
  additional_dependencies: [".[onnxruntime]"]
  files: '(?i)\.onnx$'
  require_serial: true
