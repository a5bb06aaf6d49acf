"""State outside a function's arguments: finding what it can read, and noticing a change."""
