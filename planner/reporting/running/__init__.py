"""Answering a dataset's entries, in this process, in workers or on Dask."""
