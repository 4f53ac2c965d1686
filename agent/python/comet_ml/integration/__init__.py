"""Of the helpers that the SDK has for frameworks, the one that saves a PyTorch model."""
