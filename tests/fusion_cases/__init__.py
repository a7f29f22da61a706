"""Valid models around the fusions of quantized nodes, of normalizations and of other patterns."""
