"""The CPU provider, which every session falls back to."""

from onnxlint.providers.interface import Provider
from onnxlint.runtime.setup import CPU_NAME

PROVIDER = Provider("cpu", CPU_NAME, "CPU", rejects_unknown_options=True, is_cpu=True)
