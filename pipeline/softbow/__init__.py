"""Soft-assignment bag-of-visual-words image classification."""
