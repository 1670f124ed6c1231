"""Users' own kernels: compiling, loading and starting one."""
