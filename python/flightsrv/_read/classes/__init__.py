"""Numbers the classes of a column, and keeps the numbers consistent between readers."""
