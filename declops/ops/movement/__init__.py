"""Creating, indexing and rearranging."""
