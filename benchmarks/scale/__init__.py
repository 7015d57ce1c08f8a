"""How cost grows with the data and falls with the workers. See `python -m benchmarks.scale -h`."""
