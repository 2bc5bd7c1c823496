"""oneMKL's solvers, for the executor of the native backend."""
