"""Applies a user's transform to a batch, and picks its features and label."""

# Stored pickles, such as a checkpoint's hyperparameters, may name the class by this path.
from .transform_spec import TransformSpec as TransformSpec
