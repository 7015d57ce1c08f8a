"""Files that hold many items: indexing them, and reading their members where they lie.

A format is a module with two functions. `index(shard)` lists the members, and `read(members,
max_pixels)` gives the content of some that lie together. No member is ever written to a file.
"""
