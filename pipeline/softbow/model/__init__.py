"""The encoder, the fitted pipeline, and a model's files."""
