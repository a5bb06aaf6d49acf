"""Operations on the bits of integers. Two inputs broadcast and promote as in NumPy.

Floats are refused, and so is uint64 beside a signed type, since no integer type holds both.
"""

from __future__ import annotations

from functools import partial
from typing import Annotated

from declops.base import dtypes
from declops.base.dtypes import DType, is_float
from declops.base.errors import Status, require
from declops.declaration import declare
from declops.ops.common.checks import check_min_rank
from declops.ops.common.moving import same_bytes
from declops.ops.common.reducing import Reducer, reduce_over
from declops.ops.pointwise.arithmetic import broadcasting
from declops.ops.pointwise.comparisons import greater
from declops.planning import Tensor, as_scalar, elementwise
from declops.schema import splitting
from declops.schema.annotations import D_ARG, I_ARG, Compared, Numbers, Promoted, Raw
from declops.validators import validate_input_length_match

bitwise = partial(broadcasting, dtype_kinds="iub")


def _on_bits(formula: str, x: Tensor, y: Tensor) -> Tensor:
    message = "the inputs must be integers or bools, of types that one integer type holds"
    require(not (is_float(x.dtype) or is_float(y.dtype)), Status.BAD_INPUT, message)
    bits = dtypes.bits_of(x.dtype)
    # A bool is converted, since any byte but 0 is true.
    operands = [a.astype(bits if a.dtype == dtypes.BOOL else x.dtype) for a in (x, y)]
    return elementwise(formula, *[a.reinterpret(bits) for a in operands]).reinterpret(x.dtype)


@bitwise()
def bitwise_and(x: Promoted, y: Promoted) -> Tensor:
    """The bits that are set in both. Bools stay bool.

    >>> ops.bitwise_and([0b1100, -1], 0b1010)
    array([ 8, 10])
    """
    return _on_bits("bitwise_and", x, y)


@bitwise()
def bitwise_or(x: Promoted, y: Promoted) -> Tensor:
    """The bits that are set in either. Bools stay bool.

    >>> ops.bitwise_or([0b1100, 0], 0b1010)
    array([14, 10])
    """
    return _on_bits("bitwise_or", x, y)


@bitwise()
def bitwise_xor(x: Promoted, y: Promoted) -> Tensor:
    """The bits that are set in exactly one. Bools stay bool.

    >>> ops.bitwise_xor([0b1100, 0], 0b1010)
    array([ 6, 10])
    """
    return _on_bits("bitwise_xor", x, y)


@bitwise()
def shift_bits(x: Numbers, n: Numbers) -> Tensor:
    """`x << n`. A negative `n`, or one as large as the type is wide, gives 0.

    >>> ops.shift_bits(3, [1, 4, 64])
    array([ 6, 48,  0])
    """
    return _on_bits("shift_left", x, n)


@bitwise()
def rshift_bits(x: Numbers, n: Numbers) -> Tensor:
    """`x >> n`. Signed types keep their sign.

    A negative `n`, or one as large as the type is wide, shifts all bits out.

    >>> ops.rshift_bits([48, -48], 4)
    array([ 3, -3])
    """
    return _on_bits("shift_right_signed" if x.dtype.kind == "i" else "shift_right", x, n)


def _rotated(formula: str, x: Tensor, n: Tensor) -> Tensor:
    return _on_bits(formula, x.astype(dtypes.INT8) if x.dtype == dtypes.BOOL else x, n)


@bitwise()
def cyclic_shift_bits(x: Raw, n: Raw) -> Tensor:
    """The bits of `x` rotated left by `n` places, within the type of `x`, which is kept.

    >>> ops.cyclic_shift_bits(np.uint8([0b10000001]), 1)
    array([3], dtype=uint8)
    """
    return _rotated("rotate_left", x, n)


@bitwise()
def cyclic_rshift_bits(x: Raw, n: Raw) -> Tensor:
    """The bits of `x` rotated right by `n` places, within the type of `x`, which is kept.

    >>> ops.cyclic_rshift_bits(np.uint8([0b00000011]), 1)
    array([129], dtype=uint8)
    """
    return _rotated("rotate_right", x, n)


@declare(validators=[validate_input_length_match], outputs=["distance"], dtype_kinds="iub")
def bits_hamming_distance(x: Numbers, y: Numbers) -> Tensor:
    """The number of bits in which two arrays of one size differ, in C order, as a 0-d int64.

    >>> ops.bits_hamming_distance([0b1100, 1], [0b1010, 0])
    array(3)
    """
    counts = _on_bits("differing_bits", x.ravel(), y.ravel())
    return reduce_over(Reducer.SUM, counts, (0,)).astype(dtypes.INT64).reshape(())


@declare(aliases=["BitCast"])
def bitcast(x: Raw, *, dtype: Annotated[DType, I_ARG, D_ARG]) -> Tensor:
    """The bytes of `x`, of any type, read as another type.

    A narrower type adds a last axis. A wider one consumes the last axis, whose length must be the
    ratio of the widths.

    >>> ops.bitcast(np.float32([1.0]), dtype="uint16")
    array([[    0, 16256]], dtype=uint16)
    """
    old, new, shape = x.dtype.itemsize, dtype.itemsize, x.shape
    if new > old:
        message = f"x has shape {shape}, but it takes {new // old} of {x.dtype} to make a {dtype}"
        require(shape[-1:] == (new // old,), Status.BAD_SHAPE, message)
        shape = shape[:-1]
    elif new < old:
        shape = (*shape, old // new)
    return same_bytes(x.astype(dtypes.UINT8) if x.dtype == dtypes.BOOL else x, shape, dtype)


@declare(split=splitting.of_first(1, splitting.except_last(1)))
def compare_and_bitpack(x: Compared, threshold: Compared) -> Tensor:
    """Whether each element exceeds a scalar, as bits: [..., 8n] gives uint8 [..., n].

    The first of eight elements is the highest bit, as in `numpy.packbits`.

    >>> ops.compare_and_bitpack([9, 0, 0, 0, 0, 0, 9, 9], 5)
    array([131], dtype=uint8)
    """
    check_min_rank(x, 1)
    count, surplus = divmod(x.shape[-1], 8)
    message = f"x has shape {x.shape}, but its last length must be a multiple of 8"
    require(not surplus, Status.BAD_SHAPE, message)
    exceeds = greater(x, as_scalar(threshold, "threshold"))
    octets = same_bytes(exceeds, (*x.shape[:-1], count), dtypes.UINT64)
    return elementwise("pack_bools", octets, dtype=dtypes.UINT8)
