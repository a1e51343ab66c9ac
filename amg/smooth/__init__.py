"""Smoothers, and the solver of the coarsest level."""
