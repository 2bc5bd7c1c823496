"""1-D passes through numpy.fft or mkl_fft, for where the other backends cannot run."""
