"""Labeling, scoring and training past one machine's memory, as Dask graphs.

Nothing here is called directly: `treewright.label` and the other public functions come
here when they are given a Dask array or frame.
"""
