# Rank twelve sets of options on two systems, and print the best as a run file.
amg:
  method: classical        # the same for every candidate
  aggressive_levels: 0

tune:
  systems:
    - matrix: {gallery: poisson7, n: 32}
    - matrix: {gallery: anisotropic, n: 150}
  amg:
    theta: [0.25, 0.5]
    interp: [ext+i, ext+e]
    sweeps: [null, 1, 3]   # null leaves the choice to the solver
  solves_per_setup: 10     # a setup that is reused may cost more

# output:
#   winner: best.yaml
