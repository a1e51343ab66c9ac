# Smoothed aggregation for linear elasticity.
matrix: {gallery: elasticity, n: 16, poisson_ratio: 0.3}
rhs: ones
# For a matrix of your own, add a file with x, y, z for each node:
# coordinates: nodes.npy

amg:
  method: aggregation
  block_size: 3                # three interleaved unknowns at each node
  near_nullspace: rigid-body   # made from the coordinates; or a file of shape (n, k)
