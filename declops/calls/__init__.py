"""Running a call: finding its plan, binding its outputs, and the fast path for repeats."""
