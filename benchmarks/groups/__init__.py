"""A module for each group of rows, or for several that share their code. Each has `ROWS`."""
