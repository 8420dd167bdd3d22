"""Compilation, SIMD vectors, threads and other machinery that knows nothing of CRFs."""
