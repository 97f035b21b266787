"""Decodes Arrow batches into NumPy arrays and Python rows, and describes those arrays."""

from . import cells
from .containers import KeyedJagged, Ragged, Shape, Sparse, allocate, copy
from .decoder import Decoder
from .dtypes import is_text, time_as_int64
from .field_decoder import Batch, Target, as_cells
from .jax import check_fits_int32, feeds_jax, jax_narrows, register_with_jax
from .json_values import CHAT_KEYS, JSON_TYPE, has_json, is_json, parse_within, to_json
from .layouts import offsets_of
from .nesting import as_namedtuple, flatten, map_leaves, rebuild
from .rows import PAIR_COLUMNS, columns_of, rows_of
from .schema import (
    INDEXES,
    LENGTH,
    SEED,
    SEGMENTS,
    VALID,
    Annotation,
    Field,
    Leaf,
    Schema,
    expand,
    is_within,
    leaves_of,
)
from .spec import ArraySpec, as_array, differences, dtype_name, infer
