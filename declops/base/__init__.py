"""What every layer uses: errors, types, shapes, memory, randomness, caches and the op table."""
