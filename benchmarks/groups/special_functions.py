"""Special functions in float64, where the arithmetic outweighs the memory traffic."""

from functools import partial

from benchmarks.peers import jitted
from benchmarks.row import Row

COUNT = 100_000


def _special(name: str, *ranges: tuple[float, float], **others) -> Row:
    def in_scipy(_, *arrays):
        from scipy import special

        return partial(getattr(special, name), *arrays)

    return Row(
        "structured",
        f"{name} {COUNT} float64",
        lambda rng: [rng.uniform(low, high, COUNT) for low, high in ranges],
        tolerance=1e-9,
        declops=lambda ops, *arrays: partial(getattr(ops, name), *arrays),
        jax=lambda jax, *arrays: jitted(getattr(jax.scipy.special, name), *arrays),
        numpy=in_scipy,
        **others,
    )


ROWS = [
    _special("betainc", (0.5, 20), (0.5, 20), (0, 1)),
    _special("zeta", (1.5, 8), (0.5, 20), torch=lambda torch, *x: partial(torch.special.zeta, *x)),
]
