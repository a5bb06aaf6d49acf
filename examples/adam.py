"""The optimiser of the training examples. A step, gradients included, is one compiled graph."""

import numpy as np

import declops
from declops import ops


class Adam:
    """Minimises `loss(parameters, *batch)`, where `parameters` is a dict of arrays."""

    def __init__(self, loss, parameters):
        self.parameters = parameters
        self._loss_and_gradients = declops.value_and_grad(loss)
        self._moments = {name: (np.zeros_like(p),) * 2 for name, p in parameters.items()}
        self._steps = 0

    @declops.compile
    def _advance(self, parameters, moments, rate, batch):
        loss, gradients = self._loss_and_gradients(parameters, *batch)
        for name, gradient in gradients.items():
            mean, square = moments[name]
            mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient * gradient
            parameters[name] -= rate * mean / (ops.sqrt(square) + 1e-8)
            moments[name] = mean, square
        return loss, parameters, moments

    def step(self, rate, *batch):
        """Improve `self.parameters`, and give the loss before that."""
        self._steps += 1
        rate *= (1 - 0.999**self._steps) ** 0.5 / (1 - 0.9**self._steps)  # the moments start at 0
        loss, self.parameters, self._moments = self._advance(
            self.parameters, self._moments, rate, batch
        )
        return float(loss)
