"""Drives the native loops: vector path, threads, block sizes and numerical safeguards."""
