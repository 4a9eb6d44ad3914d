"""The benchmarks and the soak. docs/reference/performance.md has the method and the figures."""
