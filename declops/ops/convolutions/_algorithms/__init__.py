"""Planning convolutions: `passes` checks a call and picks one of the algorithms beside it."""
