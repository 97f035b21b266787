"""The dataset and the loader for PyTorch, and their support for Accelerate and Lightning."""
