"""What quantization does to a model, beyond rounding."""
