"""NumPy's functions for traced tensors, which are also those of the Python array API.

They only read NumPy's arguments and call the ops. `dispatch` adds `out=`, which the array API lacks.
"""

import math

from tensorc._dtype import DType as _DType
from tensorc._numpy import linalg as linalg
from tensorc._numpy import special as special
from tensorc._numpy.creation import *  # noqa: F403
from tensorc._numpy.elementwise import *  # noqa: F403
from tensorc._numpy.indexing import *  # noqa: F403
from tensorc._numpy.products import *  # noqa: F403
from tensorc._numpy.shapes import *  # noqa: F403
from tensorc._numpy.statistics import *  # noqa: F403
from tensorc._numpy.types import *  # noqa: F403
from tensorc._numpy.types import Inspection as __array_namespace_info__  # noqa: F401

__array_api_version__ = "2025.12"

e, inf, nan, pi, newaxis = math.e, math.inf, math.nan, math.pi, None
globals().update({dtype.value: dtype for dtype in _DType})
