# The 7-point Laplacian on a cube, with every option chosen from the matrix.
#   amg solve configs/poisson3d.yaml
#   amg solve configs/poisson3d.yaml --set matrix.n=128 --set amg.theta=0.5
matrix:
  gallery: poisson7
  n: 64            # grid points a side: 262,144 rows

device: auto       # the GPU if CuPy finds one, else the CPU

solve:
  rtol: 1e-8
