"""Independent tasks, run here or on a Dask cluster, whose finished work is kept on disk."""
