"""Compiled loops that run without the GIL. All policy lives in the layers above."""
