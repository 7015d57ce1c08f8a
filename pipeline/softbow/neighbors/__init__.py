"""Finding the words that are nearest to a descriptor."""
