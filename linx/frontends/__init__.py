"""Front-ends parse, call the SDK and draw."""
