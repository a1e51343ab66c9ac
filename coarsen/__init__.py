"""Strength of connection, and the choice of coarse points."""
