"""Interpolation from coarse points."""
