"""The validation suite. Give an op samples and a reference in NumPy, then `validate` it."""

from declops.testing.case import Draw, Sample, judge, reference
from declops.testing.differences import gradient_of
from declops.testing.suite import Report, examine, validate

__all__ = ["Draw", "Report", "Sample", "examine", "gradient_of", "judge", "reference", "validate"]
