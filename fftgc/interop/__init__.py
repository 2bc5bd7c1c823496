"""fftgc inside other libraries' interfaces: NumPy's and SciPy's FFT modules, linear operators and Dask."""
