"""Shuffled, sharded, correctly shaped training batches for PyTorch, TensorFlow and JAX.

data = flightsrv.make_converter(frame)
model.fit(data.make_tf_dataset(features="pixels", label="label"))
"""

import importlib
from typing import TYPE_CHECKING

from . import predicates, spark
from ._arrays import Annotation, Field, KeyedJagged, Ragged, Schema, Sparse
from ._binary import __version__
from ._client import TLS
from ._convert.pieces import Piece
from ._datasets import Cache, ColumnGroup, Converter, Mixture, make_converter, mix, open
from ._errors import DeniedError, DiskFullError, Error, InputError, MapError, NotFoundError, UnavailableError
from ._frameworks.numpy import Reader, infer_spec
from ._media import Audio, Image, Video
from ._petastorm.reader import make_batch_reader
from ._read import Classes
from ._transform import TransformSpec

__all__ = [
    "TLS",
    "Annotation",
    "Audio",
    "Cache",
    "Classes",
    "ColumnGroup",
    "Converter",
    "DeniedError",
    "DiskFullError",
    "Error",
    "Field",
    "Image",
    "InputError",
    "KeyedJagged",
    "MapError",
    "Mixture",
    "NotFoundError",
    "Piece",
    "Ragged",
    "Reader",
    "Schema",
    "Sparse",
    "TransformSpec",
    "UnavailableError",
    "Video",
    "__version__",
    "infer_spec",
    "make_batch_reader",
    "make_converter",
    "mix",
    "open",
    "predicates",
    "spark",
]

# Pickles and tracebacks name these classes as flightsrv.X, and so do not depend on a private module.
for _class in (
    TLS,
    Audio,
    Annotation,
    Cache,
    Classes,
    ColumnGroup,
    Field,
    Image,
    KeyedJagged,
    Piece,
    Ragged,
    Schema,
    Sparse,
    TransformSpec,
    Video,
    Error,
    MapError,
    *Error.__subclasses__(),
):
    _class.__module__ = __name__

if TYPE_CHECKING:
    from . import hf as hf
    from . import keras as keras
else:

    def __getattr__(name: str) -> object:
        """Imports `hf` and `keras` on first use, because they import their frameworks."""
        if name in ("hf", "keras"):
            return importlib.import_module(f"{__name__}.{name}")
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
