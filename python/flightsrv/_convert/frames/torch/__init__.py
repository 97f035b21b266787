"""PyTorch's datasets, and those of torchvision."""
