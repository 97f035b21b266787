"""Shows a dataset's first rows in a notebook."""
