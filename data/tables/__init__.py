"""A CSV file as rows of inputs, and their labels."""

from .choice import TABLE_SUFFIXES, ColumnChoice

__all__ = ["TABLE_SUFFIXES", "ColumnChoice"]
