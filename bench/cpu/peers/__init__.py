"""Each `with_` module runs the workloads with one peer."""
