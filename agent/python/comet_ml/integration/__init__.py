"""The SDK's helpers for frameworks. This layer has only the one that saves a PyTorch model."""
