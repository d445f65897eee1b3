"""All that knows a backend's name: its array functions, how it runs a step, and its kernels."""
