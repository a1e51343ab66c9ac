# Classical AMG with its main options spelt out, on a pressure equation whose
# permeability spans eight decades. These options run on both devices.
matrix: {gallery: reservoir, n: 40}
rhs: random

amg:
  method: classical
  theta: 0.25            # a connection is strong above this share of its row's largest
  coarsen: pmis          # greedy, hmis and rs give more regular grids, on the CPU only
  aggressive_levels: 0   # 1 saves memory and setup time, and costs iterations
  interp: ext+i
  max_elements: 4        # entries kept in a row of P
  smoother: chebyshev
  sweeps: 2              # the degree; [1, 2] is 1 before the coarse level and 2 after

solve:
  krylov: cg
  rtol: 1e-8
