"""Find what float16 breaks in a model, and choose the nodes that must compute in float32."""
