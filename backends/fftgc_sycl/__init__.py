"""oneMKL's DFT on the SYCL queues of dpnp arrays."""
