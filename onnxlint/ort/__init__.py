"""What each ONNX Runtime release is: its versions, kernel tables and optimizer names."""
