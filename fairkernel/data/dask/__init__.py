"""Dask collections as aligned partitions. Dask is imported only on use."""
