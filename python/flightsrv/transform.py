"""Where Petastorm programs look for TransformSpec."""

from ._transform import TransformSpec

__all__ = ["TransformSpec"]
