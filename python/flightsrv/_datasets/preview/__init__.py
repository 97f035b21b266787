"""Shows a dataset's first rows in a notebook."""

from .table import table_html
