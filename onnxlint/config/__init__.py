"""Settings: from flags or keyword arguments, on top of `onnxlint.toml` or `[tool.onnxlint]`."""
