"""Sparse matrices on one rank or many, and the vectors that go with them."""
