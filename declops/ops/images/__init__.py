"""Images: resizing, colours and boxes."""
