"""Krylov methods around a cycle."""
