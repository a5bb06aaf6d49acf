"""The optimiser of the training examples. A step, gradients included, is one compiled graph."""

import numpy as np

import declops
from declops import ops


class Adam:
    """Minimises `loss(parameters, *batch)`, where `parameters` is a dict of arrays."""

    def __init__(self, loss, parameters):
        self.parameters = parameters
        self._loss_and_gradients = declops.value_and_grad(loss)
        self._moments = {
            name: (np.zeros_like(p), np.zeros_like(p)) for name, p in parameters.items()
        }
        self._steps = 0

    @declops.compile
    def _advance(self, parameters, moments, steps, rate, batch):
        loss, gradients = self._loss_and_gradients(parameters, *batch)
        rate *= (1 - 0.999**steps) ** 0.5 / (1 - 0.9**steps)  # since the moments start at 0
        for name, gradient in gradients.items():
            mean, square = moments[name]
            mean += 0.1 * (gradient - mean)
            square += 0.001 * (gradient * gradient - square)
            parameters[name] -= rate * mean / (ops.sqrt(square) + 1e-8)
        return loss

    def step(self, rate, *batch):
        """Improve `self.parameters` in place, and give the loss before that."""
        self._steps += 1
        return float(self._advance(self.parameters, self._moments, self._steps, rate, batch))
