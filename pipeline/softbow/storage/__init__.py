"""The store and the other Zarr groups that softbow writes."""
