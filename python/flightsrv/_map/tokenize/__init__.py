"""Makes the function that `data.tokenize` maps over a dataset.

`columns` finds what to read, and `tokenizer` turns the user's tokenizer into one of the `encoders`. For a chat,
`messages` reads the row, `template` renders it, and `chat` finds the assistant's turns. `function` joins these.
`stale` finds the columns that must not stay beside the new tokens.
"""

from .function import Function, tokenizing
from .stale import with_stale_columns

__all__ = ["Function", "tokenizing", "with_stale_columns"]
