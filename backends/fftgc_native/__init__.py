"""The host backend that needs no vendor: a compiled executor, its thread pool and SIMD kernels."""
