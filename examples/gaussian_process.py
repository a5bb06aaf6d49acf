"""Fit a Gaussian process that is written in NumPy, by Newton's method with exact curvature."""

import argparse

import numpy as np
import scipy.optimize

import declops


def covariance(parameters, a, b):
    amplitude, length, _ = np.exp(parameters)
    return amplitude**2 * np.exp(-0.5 * ((a[:, None] - b) / length) ** 2)


def with_noise(parameters, x):
    return covariance(parameters, x, x) + np.exp(2 * parameters[2]) * np.eye(len(x))


def loss(parameters, x, y):
    """Minus the log of the marginal likelihood, but for a constant."""
    factor = np.linalg.cholesky(with_noise(parameters, x))
    whitened = np.linalg.solve(factor, y)
    return 0.5 * whitened @ whitened + np.log(np.diag(factor)).sum()


def hessian_times(parameters, direction, x, y):
    return declops.grad(lambda p: declops.grad(loss)(p, x, y) @ direction)(parameters)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--points", type=int, default=300)
    count = parser.parse_args().points
    if count < 2:
        parser.error("--points must be at least 2")
    rng = np.random.default_rng(0)
    x = rng.uniform(0, 10, count)
    y = np.sin(2 * x) + 0.3 * rng.normal(size=count)

    fit = scipy.optimize.minimize(
        declops.compile(declops.value_and_grad(loss)),
        np.zeros(3),
        args=(x, y),
        jac=True,
        hessp=declops.compile(hessian_times),
        method="trust-ncg",
    )
    print(f"{fit.nit} steps: {fit.message}")
    errors = np.sqrt(np.diag(np.linalg.inv(declops.hessian(loss)(fit.x, x, y))))
    names = "amplitude", "length", "noise"
    for name, value, error in zip(names, np.exp(fit.x), errors, strict=True):
        print(f"{name}: {value:.3f} +/- {value * error:.3f}")
    grid = np.linspace(0, 10, 200)
    mean = covariance(fit.x, grid, x) @ np.linalg.solve(with_noise(fit.x, x), y)
    print(f"error of the fitted curve: {np.std(mean - np.sin(2 * grid)):.3f}")


if __name__ == "__main__":
    main()
