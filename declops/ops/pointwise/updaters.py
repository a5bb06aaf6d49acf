"""The steps of the optimisers.

Each takes the gradient `g` and its states, all of one shape. It gives the `update`, which the
caller **subtracts** from the parameters, and then the new states in the order of the inputs. With
`inplace=True` those replace the gradient and the old states.

The settings have no defaults. They are arguments, or else all come as scalars after the states, in
the same order. In a compiled function, give those that change from step to step as scalars.
`iteration` counts from 0, and may be left out. Below,

    n = iteration + 1,  a = learning_rate * sqrt(1 - beta2^n) / (1 - beta1^n)
    m' = beta1 * m + (1 - beta1) * g,  v' = beta2 * v + (1 - beta2) * g²
"""

from __future__ import annotations

from collections.abc import Sequence
from typing import Annotated, NamedTuple, TypeAlias

from declops.base.dtypes import FLOAT64
from declops.base.errors import Status, require
from declops.base.scalars import integer
from declops.declaration import declare
from declops.ops.pointwise.arithmetic import maximum
from declops.ops.pointwise.elementary import sqrt
from declops.planning import Tensor, as_scalar, constant, elementwise
from declops.schema import splitting
from declops.schema.annotations import I_ARG, SETTING, Convert, Floats, Range, Raw, Setting
from declops.validators import on, validate_input_dimensions_match

Scalar: TypeAlias = Setting | None
Iteration: TypeAlias = Annotated[int | Tensor, I_ARG, Convert(integer, "int"), Range(0), SETTING]


def updater(*states: str) -> declare:
    return declare(
        family="configurable",
        outputs=["update", *[f"new_{state}" for state in states]],
        validators=[on(validate_input_dimensions_match, "grad", *states)] if states else [],
        inplace=True,
        split=splitting.of_first(1 + len(states)),
    )


def _settings(scalars: Sequence[Tensor], **arguments: Scalar) -> list[Tensor]:
    """Each as a 0-d float64, in which 1 - beta keeps its digits."""
    names = list(arguments)
    message = f"{len(scalars)} scalars came, but the settings are {', '.join(names)}"
    require(len(scalars) <= len(names), Status.BAD_INPUT, message)
    given = [as_scalar(x, name).astype(FLOAT64) for x, name in zip(scalars, names, strict=False)]
    for name in names[len(scalars) :]:
        value = arguments[name]
        require(value is not None, Status.BAD_PARAMS, f"the argument {name} is missing")
        given.append(value if isinstance(value, Tensor) else constant(value, FLOAT64))
    return given


def _apply(formula: str, *operands: Tensor) -> Tensor:
    return elementwise(formula, *[x.astype(operands[0].dtype) for x in operands], cost=2)


def _running_mean(mean: Tensor, grad: Tensor, decay: Tensor) -> Tensor:
    return _apply("running_mean", mean, grad, decay, 1 - decay)


def _running_square(mean: Tensor, grad: Tensor, decay: Tensor) -> Tensor:
    return _apply("running_square", mean, grad, decay, 1 - decay)


@updater()
def sgd_updater(grad: Floats, *scalars: Raw, learning_rate: Scalar = None) -> Tensor:
    """Plain gradient descent.

        update = learning_rate * g

    >>> ops.sgd_updater([2.0, -4.0], learning_rate=0.5)
    array([ 1., -2.])
    """
    (rate,) = _settings(scalars, learning_rate=learning_rate)
    return _apply("multiply", grad, rate)


@updater("velocity")
def nesterovs_updater(
    grad: Floats,
    velocity: Floats,
    *scalars: Raw,
    learning_rate: Scalar = None,
    momentum: Scalar = None,
) -> tuple[Tensor, Tensor]:
    """Nesterov's momentum, as in Keras.

        v' = momentum * v - learning_rate * g,  update = learning_rate * g - momentum * v'

    >>> ops.nesterovs_updater([2.0], [0.0], learning_rate=0.5, momentum=0.5)
    ResultSet([array([1.5]), array([-1.])])
    """
    rate, decay = _settings(scalars, learning_rate=learning_rate, momentum=momentum)
    velocity = _apply("running_mean", velocity, grad, decay, -rate)
    return _apply("running_mean", velocity, grad, -decay, rate), velocity


@updater("squares")
def ada_grad_updater(
    grad: Floats,
    squares: Floats,
    *scalars: Raw,
    learning_rate: Scalar = None,
    epsilon: Scalar = None,
) -> tuple[Tensor, Tensor]:
    """Adagrad.

        s' = s + g²,  update = learning_rate * g / (sqrt(s') + epsilon)

    >>> ops.ada_grad_updater([3.0], [16.0], learning_rate=1, epsilon=1)
    ResultSet([array([0.5]), array([25.])])
    """
    rate, eps = _settings(scalars, learning_rate=learning_rate, epsilon=epsilon)
    squares = _apply("axpy", grad, squares, grad)
    return _apply("over_root", grad, squares, rate, eps), squares


@updater("squares")
def rms_prop_updater(
    grad: Floats,
    squares: Floats,
    *scalars: Raw,
    learning_rate: Scalar = None,
    decay: Scalar = None,
    epsilon: Scalar = None,
) -> tuple[Tensor, Tensor]:
    """RMSprop.

        s' = decay * s + (1 - decay) * g²,  update = learning_rate * g / (sqrt(s') + epsilon)

    >>> ops.rms_prop_updater([4.0], [2.0], learning_rate=1, decay=0.5, epsilon=1)
    ResultSet([array([1.]), array([9.])])
    """
    rate, kept, eps = _settings(scalars, learning_rate=learning_rate, decay=decay, epsilon=epsilon)
    squares = _running_square(squares, grad, kept)
    return _apply("over_root", grad, squares, rate, eps), squares


@updater("squares", "deltas")
def ada_delta_updater(
    grad: Floats,
    squares: Floats,
    deltas: Floats,
    *scalars: Raw,
    decay: Scalar = None,
    epsilon: Scalar = None,
) -> tuple[Tensor, Tensor, Tensor]:
    """Adadelta, with a learning rate of 1.

        s' = decay * s + (1 - decay) * g²,  update = g * sqrt(d + epsilon) / sqrt(s' + epsilon)
        d' = decay * d + (1 - decay) * update²

    >>> ops.ada_delta_updater([4.0], [16.0], [1.0], decay=0.5, epsilon=0)
    ResultSet([array([1.]), array([16.]), array([1.])])
    """
    kept, eps = _settings(scalars, decay=decay, epsilon=epsilon)
    squares = _running_square(squares, grad, kept)
    eps = eps.astype(grad.dtype)
    update = grad * sqrt(deltas + eps) / sqrt(squares + eps)
    return update, squares, _running_square(deltas, update, kept)


class _Adam(NamedTuple):
    """The settings of Adam and its variants."""

    learning_rate: Tensor
    beta1: Tensor
    beta2: Tensor
    epsilon: Tensor
    iteration: Tensor

    @classmethod
    def read(cls, scalars: Sequence[Tensor], *arguments: Scalar) -> _Adam:
        return cls(*_settings(scalars, **dict(zip(cls._fields, arguments, strict=True))))

    @property
    def corrected_rate(self) -> Tensor:
        """The learning rate, corrected for the bias of m."""
        return self.learning_rate / (1 - self.beta1 ** (self.iteration + 1))

    def update(self, mean: Tensor, squares: Tensor) -> Tensor:
        rate = self.corrected_rate * sqrt(1 - self.beta2 ** (self.iteration + 1))
        return _apply("over_root", mean, squares, rate, self.epsilon)


@updater("squares", "mean")
def adam_updater(
    grad: Floats,
    squares: Floats,
    mean: Floats,
    *scalars: Raw,
    learning_rate: Scalar = None,
    beta1: Scalar = None,
    beta2: Scalar = None,
    epsilon: Scalar = None,
    iteration: Iteration = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Adam, as in Keras. The state `squares`, which is v, comes before `mean`, which is m.

        update = a * m' / (sqrt(v') + epsilon)

    PyTorch adds `epsilon` after it has corrected v.

    >>> ops.adam_updater([4.0], [0.0], [0.0], 0.1, 0.5, 0.75, 0.0)
    ResultSet([array([0.1]), array([4.]), array([2.])])
    """
    adam = _Adam.read(scalars, learning_rate, beta1, beta2, epsilon, iteration)
    squares = _running_square(squares, grad, adam.beta2)
    mean = _running_mean(mean, grad, adam.beta1)
    return adam.update(mean, squares), squares, mean


@updater("squares", "mean", "peak")
def ams_grad_updater(
    grad: Floats,
    squares: Floats,
    mean: Floats,
    peak: Floats,
    *scalars: Raw,
    learning_rate: Scalar = None,
    beta1: Scalar = None,
    beta2: Scalar = None,
    epsilon: Scalar = None,
    iteration: Iteration = 0,
) -> tuple[Tensor, Tensor, Tensor, Tensor]:
    """AMSGrad: Adam with the largest v so far.

        peak' = max(peak, v'),  update = a * m' / (sqrt(peak') + epsilon)

    >>> ops.ams_grad_updater([4.0], [0.0], [0.0], [16.0], 0.1, 0.5, 0.75, 0.0)[0]
    array([0.05])
    """
    adam = _Adam.read(scalars, learning_rate, beta1, beta2, epsilon, iteration)
    squares = _running_square(squares, grad, adam.beta2)
    mean = _running_mean(mean, grad, adam.beta1)
    peak = maximum(peak, squares)
    return adam.update(mean, peak), squares, mean, peak


@updater("peak", "mean")
def ada_max_updater(
    grad: Floats,
    peak: Floats,
    mean: Floats,
    *scalars: Raw,
    learning_rate: Scalar = None,
    beta1: Scalar = None,
    beta2: Scalar = None,
    epsilon: Scalar = None,
    iteration: Iteration = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """AdaMax. `epsilon` has no effect.

        peak' = max(beta2 * peak, |g|) + 1e-32
        update = learning_rate * m' / ((1 - beta1^n) * peak')

    >>> ops.ada_max_updater([4.0], [0.0], [0.0], 0.1, 0.5, 0.75, 0.0)
    ResultSet([array([0.1]), array([4.]), array([2.])])
    """
    adam = _Adam.read(scalars, learning_rate, beta1, beta2, epsilon, iteration)
    peak = maximum(_apply("multiply", peak, adam.beta2), abs(grad)) + 1e-32
    mean = _running_mean(mean, grad, adam.beta1)
    return _apply("multiply", mean / peak, adam.corrected_rate), peak, mean


@updater("squares", "mean")
def nadam_updater(
    grad: Floats,
    squares: Floats,
    mean: Floats,
    *scalars: Raw,
    learning_rate: Scalar = None,
    beta1: Scalar = None,
    beta2: Scalar = None,
    epsilon: Scalar = None,
    iteration: Iteration = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """Adam with Nesterov's momentum, but with no correction of v and no schedule for `beta1`.

        update = learning_rate * (beta1 * m' + (1 - beta1) * g)
                 / ((1 - beta1^n) * (sqrt(v') + epsilon))

    >>> ops.nadam_updater([4.0], [0.0], [0.0], 0.1, 0.5, 0.75, 0.0)
    ResultSet([array([0.3]), array([4.]), array([2.])])
    """
    adam = _Adam.read(scalars, learning_rate, beta1, beta2, epsilon, iteration)
    squares = _running_square(squares, grad, adam.beta2)
    mean = _running_mean(mean, grad, adam.beta1)
    ahead = _running_mean(mean, grad, adam.beta1)
    return _apply("over_root", ahead, squares, adam.corrected_rate, adam.epsilon), squares, mean


@updater("squares", "mean")
def adabelief_updater(
    grad: Floats,
    squares: Floats,
    mean: Floats,
    *scalars: Raw,
    learning_rate: Scalar = None,
    beta1: Scalar = None,
    beta2: Scalar = None,
    epsilon: Scalar = None,
    iteration: Iteration = 0,
) -> tuple[Tensor, Tensor, Tensor]:
    """AdaBelief: Adam with the spread of the gradient about its mean.

        s' = beta2 * s + (1 - beta2) * (g - m')² + epsilon
        update = a * m' / (sqrt(s') + epsilon)

    >>> ops.adabelief_updater([4.0], [0.0], [0.0], 0.1, 0.5, 0.75, 0.0)
    ResultSet([array([0.2]), array([1.]), array([2.])])
    """
    adam = _Adam.read(scalars, learning_rate, beta1, beta2, epsilon, iteration)
    mean = _running_mean(mean, grad, adam.beta1)
    squares = _apply("add", _running_square(squares, grad - mean, adam.beta2), adam.epsilon)
    return adam.update(mean, squares), squares, mean
