"""The equivalent forms of each op. They are tried where a provider refuses a node, or a kernel fails."""

from onnxlint.fixers.forms import Form, OpTable

EQUIVALENTS = OpTable[Form]()
