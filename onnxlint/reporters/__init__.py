"""One module for each output format. They need no model, so they import nothing heavy."""
