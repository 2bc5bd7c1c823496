"""cuFFT, and kernels of our own, on the memory and streams of CuPy and torch."""
