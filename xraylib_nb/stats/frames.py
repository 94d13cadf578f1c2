"""Images, and stacks of them, as users hold them: read in their own type, to save memory."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from xraylib_nb.stats import samples
from xraylib_nb.stats.samples import Flags


def read_frames(name: str, value: Any) -> tuple[NDArray[Any], Flags]:
    """Return the readings, with 0 where they are masked, and the mask."""
    if type(value) is np.ndarray and value.dtype.kind in "iuf" and value.itemsize <= 8:
        values, mask = value, None
    else:
        values, mask, _ = samples.read(name, value)
    if not np.isfinite([values.min(initial=0), values.max(initial=0)]).all():
        index = np.argwhere(~np.isfinite(values))[0].tolist()
        raise ValueError(
            f"{name} must be finite; got {values[tuple(index)]} at index {index}. "
            f"To leave such pixels out, pass np.ma.masked_invalid({name})"
        )
    return values, np.broadcast_to(False if mask is None else mask, values.shape)
