"""Special functions in float64, where the arithmetic outweighs the memory traffic."""

from functools import partial

from benchmarks.peers import jitted
from benchmarks.row import Row


def _special(name: str, count: int, *ranges: tuple[float, float], **others) -> Row:
    def in_scipy(_, *arrays):
        from scipy import special

        return partial(getattr(special, name), *arrays)

    return Row(
        "structured",
        f"{name} {count} float64",
        lambda rng: [rng.uniform(low, high, count) for low, high in ranges],
        tolerance=1e-9,
        declops=lambda ops, *arrays: partial(getattr(ops, name), *arrays),
        jax=lambda jax, *arrays: jitted(getattr(jax.scipy.special, name), *arrays),
        numpy=in_scipy,
        **others,
    )


def _betainc(count: int) -> Row:
    return _special("betainc", count, (0.5, 20), (0.5, 20), (0, 1))


def _zeta(count: int) -> Row:
    return _special(
        "zeta", count, (1.5, 8), (0.5, 20), torch=lambda torch, *x: partial(torch.special.zeta, *x)
    )


ROWS = [_betainc(100_000), _zeta(100_000)]
SWEEP = [make(count) for make in (_betainc, _zeta) for count in (101, 10_001)]
