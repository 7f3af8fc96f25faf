"""Many fits, and the workers that run them: this machine's processes, or a Dask cluster."""
