"""Runs a user's functions of a row or of a batch, with random numbers that follow from the place in the epoch."""

from .row_transform import RowTransform
from .seeding import Randomness
