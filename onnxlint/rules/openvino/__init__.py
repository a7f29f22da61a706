"""Valid models that fail on the OpenVINO provider."""
