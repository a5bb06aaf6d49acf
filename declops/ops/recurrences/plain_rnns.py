"""The plain recurrent network, in one direction and in two.

With the weights `wx` [I, U], `wh` [U, U] and `b` [2U], which holds two biases, a step is

    h[t] = tanh(x[t] @ wx + h_prev @ wh + b[:U] + b[U:])

The state before the first step is `h0` [B, U], or zeros. `lengths` [B] gives each row's number of
steps n: whole numbers that are not negative, of which any above T count as T. Forward, a row runs
from t = 0 to n - 1, and backward from n - 1 to 0. Beyond n its outputs are 0 and `x` has no effect,
even if it is NaN. The final state is that after the last step that ran, or else the initial one.

Every input has exactly the shape that is stated, and any size may be 0. If `x` and the weights are
all float16 then so are the results, whatever the type of the first state.
"""

from __future__ import annotations

from collections.abc import Mapping
from typing import Any, NamedTuple

from declops.base.dtypes import promoted
from declops.ops.common.checks import check_rank
from declops.ops.movement.reshaping import permute
from declops.ops.recurrences import _through_time
from declops.ops.recurrences._recurrence import check_shapes, recurrent, run_plain
from declops.planning import Tensor, empty
from declops.schema.annotations import Flag, Floats, Raw
from declops.schema.splitting import Shapes, Split, SplitRule, by_batch


class _Direction(NamedTuple):
    suffix: str
    wx: Any
    wh: Any
    b: Any
    h0: Any


def _sort_inputs(inputs: tuple[Any, ...]) -> tuple[list[_Direction], Any]:
    """The directions and the lengths among the inputs after `x`.

    A lone optional input lands in the first state's place even if it is the lengths. That is why
    this state is declared `Raw`: int64 lengths must not promote the result.
    """
    *given, lengths = inputs
    if len(given) == 4:
        if lengths is None and given[3] is not None and given[3].ndim != 2:
            given[3], lengths = None, given[3]
        return [_Direction("", *given)], lengths
    if lengths is None and given[7] is None:
        given[6], lengths = None, given[6]
    forward, backward = [*given[:3], given[6]], [*given[3:6], given[7]]
    return [_Direction("_fw", *forward), _Direction("_bw", *backward)], lengths


def _run(
    x: Tensor, *inputs: Tensor | None, time_major: bool = True, joined: bool = True
) -> list[Tensor]:
    """The sequences, side by side if `joined`, and then the final states."""
    directions, lengths = _sort_inputs(inputs)
    check_rank(x, 3)
    *leading, features = x.shape
    time_first = (0, 1, 2) if time_major else (1, 0, 2)
    batch, widths = leading[time_major], []
    for suffix, wx, wh, b, h0 in directions:
        check_rank(wx, 2, f"wx{suffix}")
        units = wx.shape[1]
        expected = {
            "wx": (wx, (features, units)),
            "wh": (wh, (units, units)),
            "b": (b, (2 * units,)),
            "h0": (h0, (batch, units)),
        }
        check_shapes(**{name + suffix: each for name, each in expected.items()})
        widths.append(units)
    check_shapes(lengths=(lengths, (batch,)))
    dtype = promoted(x.dtype, *(each.h0.dtype for each in directions if each.h0 is not None))
    if joined:
        outputs = [empty([*leading, sum(widths)], dtype)]
        parts = [outputs[0][..., : widths[0]], outputs[0][..., widths[0] :]]
    else:
        outputs = parts = [empty([*leading, units], dtype) for units in widths]
    x = x.astype(dtype).transpose(time_first)
    finals = []
    for (suffix, *weights, h0), h in zip(directions, parts, strict=False):
        wx, wh, b = (each.astype(dtype) for each in weights)
        finals.append(
            run_plain(x, wx, wh, b, h0, lengths, h.transpose(time_first), backward=suffix == "_bw")
        )
    return outputs + finals


def _gradients(
    grads: Any, outputs: Any, x: Any, *inputs: Any, time_major: bool = True
) -> list[Any]:
    def time_first(sequence: Any) -> Any:
        return sequence if time_major else permute(sequence, axis=(1, 0, 2))

    def of_direction(sequences: Any, k: int) -> Any:
        if not is_joined:
            return time_first(sequences[k])
        both, units = sequences[0], directions[0].wx.shape[1]
        return both[..., units:] if k else both[..., :units]

    directions, lengths = _sort_inputs(inputs)
    is_joined = len(outputs) < 2 * len(directions)
    of_x, of_weights, of_states = [], [], []
    for k, (_, wx, wh, _, h0) in enumerate(directions):
        grad_h, h = of_direction(grads, k), of_direction(outputs, k)
        grad_final = grads[k - len(directions)]
        found = _through_time.plain(
            grad_h, grad_final, h, time_first(x), wx, wh, h0, lengths, backward=k == 1
        )
        of_x.append(found[0])
        of_weights += found[1:4]
        of_states.append(found[4])
    return [time_first(sum(of_x[1:], of_x[0])), *of_weights, *of_states]


def _split(directions: int) -> SplitRule:
    def rule(inputs: Shapes, outputs: Shapes, arguments: Mapping[str, Any]) -> Split:
        axis = int(arguments.get("time_major", True))
        of_inputs = {0: axis} | dict.fromkeys(range(-directions - 1, 0), 0)
        of_outputs = {k: axis * (len(shape or ()) == 3) for k, shape in enumerate(outputs)}
        return by_batch(of_inputs, of_outputs)(inputs, outputs, arguments)

    return rule


@recurrent(outputs=["h", "h_final"], gradient=_gradients, split=_split(1))
def static_rnn(
    x: Floats, wx: Floats, wh: Floats, b: Floats, h0: Raw | None = None, lengths: Raw | None = None
) -> list[Tensor]:
    """The states [T, B, U] for `x` of [T, B, I], and the final one.

    A fifth and last input is `h0` if it is a matrix, and otherwise `lengths`.

    >>> x = np.full((2, 1, 1), 20.0)
    >>> h, h_final = ops.static_rnn(x, [[1.0]], [[1.0]], [0.0, 0.0], lengths=[1])
    >>> h.ravel(), h_final
    (array([1., 0.]), array([[1.]]))
    """
    return _run(x, wx, wh, b, h0, lengths)


@recurrent(outputs=["h", "h_final"], gradient=_gradients, split=_split(1))
def dynamic_rnn(
    x: Floats,
    wx: Floats,
    wh: Floats,
    b: Floats,
    h0: Raw | None = None,
    lengths: Raw | None = None,
    *,
    time_major: Flag = False,
) -> list[Tensor]:
    """`static_rnn` with the batch first, [B, T, I] to [B, T, U], unless `time_major` is on.

    >>> ops.dynamic_rnn([[[20.0], [-40.0]]], [[1.0]], [[1.0]], [0.0, 0.0])[0]
    array([[[ 1.],
            [-1.]]])
    """
    return _run(x, wx, wh, b, h0, lengths, time_major=time_major)


@recurrent(outputs=["h", "h_fw_final", "h_bw_final"], gradient=_gradients, split=_split(2))
def static_bidirectional_rnn(
    x: Floats,
    wx_fw: Floats,
    wh_fw: Floats,
    b_fw: Floats,
    wx_bw: Floats,
    wh_bw: Floats,
    b_bw: Floats,
    h0_fw: Raw | None = None,
    h0_bw: Floats | None = None,
    lengths: Raw | None = None,
) -> list[Tensor]:
    """A forward network of U units and a backward one of V, on the same `x` of [T, B, I].

    `h` is [T, B, U + V], with the forward columns first and each state at its own step. The two
    initial states come together: an eighth and last input is `lengths`.

    libnd4j's backward direction is wrong for a length above T.

    >>> x, weights = [[[20.0]], [[0.0]]], ([[1.0]], [[20.0]], [0.0, 0.0])
    >>> ops.static_bidirectional_rnn(x, *weights, *weights)[0][:, 0]
    array([[1., 1.],
           [1., 0.]])
    """
    return _run(x, wx_fw, wh_fw, b_fw, wx_bw, wh_bw, b_bw, h0_fw, h0_bw, lengths)


@recurrent(
    outputs=["h_fw", "h_bw", "h_fw_final", "h_bw_final"], gradient=_gradients, split=_split(2)
)
def dynamic_bidirectional_rnn(
    x: Floats,
    wx_fw: Floats,
    wh_fw: Floats,
    b_fw: Floats,
    wx_bw: Floats,
    wh_bw: Floats,
    b_bw: Floats,
    h0_fw: Raw | None = None,
    h0_bw: Floats | None = None,
    lengths: Raw | None = None,
    *,
    time_major: Flag = False,
) -> list[Tensor]:
    """`static_bidirectional_rnn` with the directions apart, and laid out as in `dynamic_rnn`.

    >>> x, weights = [[[20.0], [0.0]]], ([[1.0]], [[20.0]], [0.0, 0.0])
    >>> h_fw, h_bw, _, _ = ops.dynamic_bidirectional_rnn(x, *weights, *weights)
    >>> h_fw.ravel(), h_bw.ravel()
    (array([1., 1.]), array([1., 0.]))
    """
    inputs = wx_fw, wh_fw, b_fw, wx_bw, wh_bw, b_bw, h0_fw, h0_bw, lengths
    return _run(x, *inputs, time_major=time_major, joined=False)
