"""oneDNN's way to call: primitive descriptors, tuning and cache blobs."""
