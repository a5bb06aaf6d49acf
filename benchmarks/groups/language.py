"""A training step of a small transformer, with AdamW. `benchmarks.language` times a real model."""

from functools import partial
from types import SimpleNamespace

import numpy as np

from benchmarks.row import Row

_LAYERS, _HEADS, _VOCABULARY = 2, 4, 256
_RATE, _DECAY = 1e-3, 0.01


def _loss(kit, weights, tokens, targets):
    """`kit` has a library's own fused layers."""
    embedding, places, head, *layers = weights
    x = kit.embed(embedding, tokens) + places
    for first in range(0, len(layers), 6):
        before, mixing, out, after, up, down = layers[first : first + 6]
        mixed = (kit.norm(x, before) @ mixing).reshape(*tokens.shape, 3, _HEADS, -1)
        x = x + kit.attend(*[mixed[:, :, k] for k in range(3)]).reshape(x.shape) @ out
        x = x + kit.gelu(kit.norm(x, after) @ up) @ down
    return kit.entropy((x @ head).reshape(-1, _VOCABULARY), targets.reshape(-1))


def _adamw(w, mean, square, gradient, steps):
    mean, square = 0.9 * mean + 0.1 * gradient, 0.999 * square + 0.001 * gradient * gradient
    change = mean / (1 - 0.9**steps) / ((square / (1 - 0.999**steps)) ** 0.5 + 1e-8)
    return w - _RATE * (change + _DECAY * w), mean, square


def _step(value_and_grad, kit, state, steps, tokens, targets):
    weights = [each[0] for each in state]
    loss, gradients = value_and_grad(partial(_loss, kit))(weights, tokens, targets)
    return loss, [_adamw(*each, g, steps) for each, g in zip(state, gradients, strict=True)]


def _stepping(step, weights, *batch):
    state, steps = [(w, 0 * w, 0 * w) for w in weights], 0

    def call():
        nonlocal state, steps
        loss, state = step(state, steps := steps + 1, *batch)
        return loss

    return call


def _by_heads(attend):
    return lambda *arrays: attend(*[x.swapaxes(1, 2) for x in arrays]).swapaxes(1, 2)


def _ours(ops, tokens, targets, *weights):
    import declops

    kit = SimpleNamespace(
        embed=ops.gather,
        norm=ops.layer_norm,
        attend=_by_heads(partial(ops.attention, causal=True)),
        gelu=ops.gelu,
        entropy=lambda y, labels: ops.sparse_softmax_cross_entropy_loss_with_logits(
            labels, y
        ).mean(),
    )
    step = declops.compile(partial(_step, declops.value_and_grad, kit))
    return _stepping(step, weights, tokens, targets)


def _in_jax(jax, tokens, targets, *weights):
    kit = SimpleNamespace(
        embed=lambda table, indices: table[indices],
        norm=lambda x, scale: jax.nn.standardize(x) * scale,
        attend=partial(jax.nn.dot_product_attention, is_causal=True),
        gelu=partial(jax.nn.gelu, approximate=False),
        entropy=lambda y, labels: -jax.nn.log_softmax(y)[np.arange(len(y)), labels].mean(),
    )
    step = jax.jit(partial(_step, jax.value_and_grad, kit))
    return _stepping(lambda *given: jax.block_until_ready(step(*given)), weights, tokens, targets)


def _in_torch(torch, tokens, targets, *weights):
    layers = torch.nn.functional
    kit = SimpleNamespace(
        embed=lambda table, indices: layers.embedding(indices, table),
        norm=lambda x, scale: layers.layer_norm(x, scale.shape, scale),
        attend=_by_heads(partial(layers.scaled_dot_product_attention, is_causal=True)),
        gelu=layers.gelu,
        entropy=layers.cross_entropy,
    )
    weights = [w.requires_grad_() for w in weights]
    optimiser = torch.optim.AdamW(weights, _RATE, weight_decay=_DECAY, fused=True)

    @torch.enable_grad()
    def call():
        optimiser.zero_grad()
        (loss := _loss(kit, weights, tokens, targets)).backward()
        optimiser.step()
        return loss.detach()

    return call


def _training(batch, length, width):
    layer = (
        (width,),
        (width, 3 * width),
        (width, width),
        (width,),
        (width, 4 * width),
        (4 * width, width),
    )
    shapes = (_VOCABULARY, width), (length, width), (width, _VOCABULARY), *layer * _LAYERS

    def data(rng):
        weights = [rng.standard_normal(shape, "float32") / width**0.5 for shape in shapes]
        return [*rng.integers(0, _VOCABULARY, (2, batch, length)), *weights]

    name = f"training step, {batch}x{length} tokens, width {width}"
    return Row("language", name, data, declops=_ours, torch=_in_torch, jax=_in_jax)


ROWS = [_training(16, 64, 64)]
SWEEP = [_training(4, 200, 128), _training(32, 20, 48)]
