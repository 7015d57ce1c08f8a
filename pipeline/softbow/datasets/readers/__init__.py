"""From an item's file to its pixels or its precomputed descriptors."""
