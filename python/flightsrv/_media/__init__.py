"""Decodes images, audio and video in the reader."""

from .decoding import Decoding
from .image import Image
