"""Dicts, arrays and raw tokens become one Batch of flat arrays."""
