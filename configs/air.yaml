# Approximate ideal restriction (AIR) for flow that dominates diffusion.
matrix:
  gallery: convection
  n: 32
  peclet: 1000   # of a cell

amg:
  method: air

solve:
  krylov: gmres  # neither the matrix nor the cycle is symmetric
