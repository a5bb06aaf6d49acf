"""The right factor of a product as panels, which is how the GEMM's tiles read it."""

from declops.base.dtypes import DType
from declops.base.layouts import round_up
from declops.planning import Strided, Tensor, empty, launch
from declops.planning.kernels import constants_for


def panel_width(dtype: DType) -> int:
    """The columns of a panel of packed B."""
    return int(constants_for("panels", dtype).PANEL)


def pack(b: Tensor, depth: int) -> Tensor:
    """The matrices [count, k, n] as [count, room], in blocks of `depth` rows."""
    count, k, n = b.shape
    packed = empty([count, k * round_up(n, panel_width(b.dtype))], b.dtype)
    stride, row_stride, column_stride = b.strides
    launch(
        "pack_matrices",
        b.dtype,
        b=Strided(b),
        packed=packed,
        count=count,
        stride=stride,
        room=packed.shape[1],
        k=k,
        n=n,
        row_stride=row_stride,
        column_stride=column_stride,
        depth=depth,
    )
    return packed
