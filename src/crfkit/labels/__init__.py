"""Span schemes: how a sequence of tags spells out typed spans."""
