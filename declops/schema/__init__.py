"""What a declaration says, and how a call's inputs and arguments are matched against it."""
