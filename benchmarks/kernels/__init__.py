"""Times many geometries of the fused CUDA kernels, and fits the estimate that chooses among them."""
