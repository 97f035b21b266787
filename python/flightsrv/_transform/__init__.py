"""Applies a user's transform to a batch, and checks its output."""

from .mask import WithMask, check_rows
from .transform_spec import BoundSpec, TransformSpec, edited_field  # stored pickles name TransformSpec here
