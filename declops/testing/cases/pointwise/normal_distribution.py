"""By Python's `statistics` and `math`."""

import math
from statistics import NormalDist

import numpy as np

from declops.testing.case import ELEMENTWISE_SHAPES, between, each_shape, reference
from declops.testing.cases.pointwise.elementary import erfc

_quantile = np.vectorize(NormalDist().inv_cdf, otypes=[float])


reference("ndtri", samples=between(0.01, 0.99), integers=False)(_quantile)
reference("erfinv", samples=between(-0.98, 0.98), integers=False)(
    lambda x: _quantile((x + 1) / 2) / math.sqrt(2)
)
reference("log_ndtr", samples=each_shape(ELEMENTWISE_SHAPES))(
    lambda x: np.log(erfc(-x / math.sqrt(2)) / 2)
)
