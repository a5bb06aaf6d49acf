"""The validation suite. Give an op samples and a reference in NumPy, then `validate` it.

The names in `__all__` are public. The modules of this package are not.
"""

from declops.testing.case import Draw, Sample, judge, reference
from declops.testing.suite import Report, examine, validate

__all__ = ["Draw", "Report", "Sample", "examine", "judge", "reference", "validate"]
