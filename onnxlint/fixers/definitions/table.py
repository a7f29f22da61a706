"""The definitions of each op."""

from onnxlint.fixers.forms import Form, OpTable

DEFINITIONS = OpTable[Form]()
