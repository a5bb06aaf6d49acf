"""Plain NumPy programs, compiled as they are. JAX jits the same code, on `jax.numpy`."""

from functools import partial

import numpy as np

import declops
from benchmarks.peers import jitted
from benchmarks.row import Row


def black_scholes(np, special, spot, strike, time, rate, sigma):
    root = sigma * np.sqrt(time)
    d1 = (np.log(spot / strike) + (rate + 0.5 * sigma**2) * time) / root
    return spot * special.ndtr(d1) - strike * np.exp(-rate * time) * special.ndtr(d1 - root)


def greeks_by_hand(np, special, spot, strike, time, rate, sigma):
    root = sigma * np.sqrt(time)
    d1 = (np.log(spot / strike) + (rate + 0.5 * sigma**2) * time) / root
    delta, paid = special.ndtr(d1), strike * np.exp(-rate * time) * special.ndtr(d1 - root)
    vega = spot * np.exp(-0.5 * d1**2) * np.sqrt(time / (2 * np.pi))
    return spot * delta - paid, delta, vega, time * paid


def heat(np, special, u):
    middle = u[1:-1, 1:-1]
    return middle + 0.2 * (u[2:, 1:-1] + u[:-2, 1:-1] + u[1:-1, 2:] + u[1:-1, :-2] - 4 * middle)


def accelerations(np, special, positions, masses):
    apart = positions[None] - positions[:, None]
    pull = masses * (np.sum(apart**2, axis=-1) + 0.01) ** -1.5
    return np.sum(apart * pull[..., None], axis=1)


def mixture(np, special, parameters, x):
    logits, means, log_scales = parameters
    z = (x[:, None] - means) * np.exp(-log_scales)
    terms = logits - log_scales - 0.5 * z**2
    peak = terms.max(axis=1, keepdims=True)
    likelihoods = peak[:, 0] + np.log(np.exp(terms - peak).sum(axis=1))
    return likelihoods.mean() - np.log(np.exp(logits).sum())


def gaussian_process(np, special, parameters, x, y):
    scale, length, noise = np.exp(parameters)
    k = scale * np.exp(-0.5 * (x[:, None] - x) ** 2 / length**2) + noise * np.eye(len(x))
    return -0.5 * y @ np.linalg.solve(k, y) - np.log(np.diag(np.linalg.cholesky(k))).sum()


def chain(np, special, x, y):
    return np.sqrt(np.abs(np.tanh(x * y + 1.0) - 0.5 * x) + np.exp(y) / 2.0)


def adamw(np, special, weights, grad, m, v):
    m, v = 0.9 * m + 0.1 * grad, 0.999 * v + 0.001 * grad * grad
    return weights - 1e-3 * (m / 0.1 / (np.sqrt(v / 0.001) + 1e-8) + 0.01 * weights), m, v


def _scipy_special():
    from scipy import special

    return special


def _program(name, function, data, *, with_gradient=False, numexpr=None) -> Row:
    def ours(_, *arrays):
        own = partial(function, np, _scipy_special())
        return partial(
            declops.compile(declops.value_and_grad(own) if with_gradient else own), *arrays
        )

    def in_jax(jax, *arrays):
        from jax.scipy import special

        own = partial(function, jax.numpy, special)
        return jitted(jax.value_and_grad(own) if with_gradient else own, *arrays)

    peers = {"numexpr": numexpr} if numexpr else {}
    if not with_gradient:
        peers["numpy"] = lambda np, *arrays: partial(function, np, _scipy_special(), *arrays)
    return Row("programs", name, data, declops=ours, jax=in_jax, **peers)


def _heat_in_numexpr(numexpr, u):
    names = {
        "c": u[1:-1, 1:-1],
        "s": u[2:, 1:-1],
        "n": u[:-2, 1:-1],
        "e": u[1:-1, 2:],
        "w": u[1:-1, :-2],
    }
    return partial(numexpr.evaluate, "c + 0.2 * (s + n + e + w - 4 * c)", names)


def _chain_in_numexpr(numexpr, x, y):
    return partial(
        numexpr.evaluate, "sqrt(abs(tanh(x * y + 1) - 0.5 * x) + exp(y) / 2)", {"x": x, "y": y}
    )


def _adamw_in_numexpr(numexpr, weights, grad, m, v):
    numbers = dict(
        zip("abcdefg", np.float32([0.9, 0.1, 0.999, 0.001, 1e-3, 1e-8, 0.01]), strict=True)
    )
    names = numbers | {"w": weights, "x": grad, "m": m, "v": v}

    def step():
        new = {
            "p": numexpr.evaluate("a * m + b * x", names),
            "q": numexpr.evaluate("c * v + d * x * x", names),
        }
        return numexpr.evaluate(
            "w - e * (p / b / (sqrt(q / d) + f) + g * w)", names | new
        ), *new.values()

    return step


def _rows(options, side, bodies, points, components, samples, elements, weights):
    def market(rng):
        ends = (50, 150), (50, 150), (0.1, 2), (0.01, 0.05), (0.1, 0.5)
        return [rng.uniform(*each, options) for each in ends]

    def observations(rng):
        x = rng.uniform(0, 10, samples)
        return [np.array([0.1, -0.2, -2.0]), x, np.sin(x) + 0.3 * rng.normal(size=samples)]

    return [
        _program(f"Black-Scholes, {options}", black_scholes, market),
        _program(f"with three greeks, {options}", greeks_by_hand, market),
        _program(
            f"heat equation, {side}x{side}",
            heat,
            lambda rng: [rng.normal(size=(side, side))],
            numexpr=_heat_in_numexpr,
        ),
        _program(
            f"accelerations, {bodies} bodies",
            accelerations,
            lambda rng: [rng.normal(size=(bodies, 3)), rng.random(bodies)],
        ),
        _program(
            f"mixture and gradient, {points}x{components}",
            mixture,
            lambda rng: [rng.normal(size=(3, components)), rng.normal(size=points)],
            with_gradient=True,
        ),
        _program(
            f"Gaussian process and gradient, {samples}",
            gaussian_process,
            observations,
            with_gradient=True,
        ),
        _program(
            f"ten operations, {elements}",
            chain,
            lambda rng: list(rng.normal(size=(2, elements))),
            numexpr=_chain_in_numexpr,
        ),
        _program(
            f"AdamW, {weights} float32",
            adamw,
            lambda rng: [rng.random(weights, np.float32) for _ in range(4)],
            numexpr=_adamw_in_numexpr,
        ),
    ]


ROWS = _rows(10**6, 1000, 1000, 50_000, 8, 500, 100, 2**22)
SWEEP = [
    *_rows(30_011, 301, 300, 9001, 3, 130, 7, 100_003),
    *_rows(3 * 10**6, 2500, 2000, 20_000, 50, 1000, 5000, 10**7),
]
