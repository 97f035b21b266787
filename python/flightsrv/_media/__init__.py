"""Decodes images, audio and video in the reader."""

from . import geometry
from .audio import Audio
from .companions import is_picture, keeps_lengths
from .decoding import Decoding
from .image import Columns, Image
from .resize import to_pillow
from .stage import MediaStage, NameRow
from .threads import Work, in_threads
from .video import Video
