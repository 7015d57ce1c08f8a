"""One module for each way in which a dataset can lie on disk."""
