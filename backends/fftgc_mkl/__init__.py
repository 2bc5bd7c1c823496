"""The host backend: oneMKL's DFTI and SIMD kernels under a compiled executor."""
