"""Where Petastorm programs look for TransformSpec."""

from ._transform.transform_spec import TransformSpec

__all__ = ["TransformSpec"]
