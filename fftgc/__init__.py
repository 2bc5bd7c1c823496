"""fftgc."""
