# Files are matched by name: `types: [binary]` would pass over Git LFS pointers.
- id: onnxlint
  name: onnxlint
  description: Check ONNX models, and the Python code that loads them
  entry: onnxlint check
  language: python
  files: '(?i)\.(onnx|onnxtxt|onnxtext|onnxjson|py)$'
  require_serial: true
- id: onnxlint-fix
  name: onnxlint fix
  description: Repair ONNX models in place, verified by real sessions
  entry: onnxlint fix --in-place
  language: python
  files: '(?i)\.onnx$'
  require_serial: true
