"""Attention, and a vector by constant weights in 16, 8 and 4 bits."""

from functools import partial

import numpy as np

from benchmarks.peers import jitted, onnx_node
from benchmarks.row import Row, Variant, normal, read_only


def _jax_attention(jax, causal, *arrays):
    """JAX has the time before the heads."""
    by_time = [x.swapaxes(1, 2) for x in arrays]
    return partial(jax.nn.dot_product_attention, is_causal=causal), by_time


def _in_jax(causal, jax, *arrays):
    function, by_time = _jax_attention(jax, causal, *arrays)
    return Variant(jitted(function, *by_time), lambda y: y.swapaxes(1, 2))


def _in_onnxruntime(causal, _, q, k, v):
    calls = [onnx_node("Attention", q, k, v, is_causal=int(causal))]
    if q.shape[1] == k.shape[1]:
        (batch, heads, queries, _), options = q.shape, {"domain": "com.microsoft"}
        joined = [x.swapaxes(1, 2).reshape(batch, x.shape[2], -1) for x in (q, k, v)]
        call = onnx_node(
            "MultiHeadAttention", *joined, num_heads=heads, unidirectional=int(causal), **options
        )
        calls.append(
            Variant(call, lambda y: y[0].reshape(batch, queries, heads, -1).swapaxes(1, 2))
        )
    return calls


def _in_torch(causal, torch, q, k, v):
    attend = partial(torch.nn.functional.scaled_dot_product_attention, is_causal=causal)
    calls = [partial(attend, q, k, v, enable_gqa=True)]
    if q.shape[2] == 1:  # the heads of a group as its queries, so that its keys are read once
        grouped = q.reshape(*k.shape[:2], -1, q.shape[3])
        calls.append(Variant(partial(attend, grouped, k, v), lambda y: y.reshape(q.shape)))
    return calls


def _job(sizes, causal):
    batch, heads, groups, queries, keys, width = sizes
    shapes = (batch, heads, queries, width), *[(batch, groups, keys, width)] * 2
    flops = 4 * batch * heads * queries * keys * width / (1 + causal)
    return f"{'causal ' * causal}{sizes}", shapes, flops


def _attention(*sizes, causal=False):
    name, shapes, flops = _job(sizes, causal)
    return Row(
        "attention",
        name,
        normal(*shapes),
        flops=flops,
        nbytes=4 * sum(map(np.prod, shapes)),
        declops=lambda ops, *arrays: partial(ops.attention, *arrays, causal=causal),
        torch=partial(_in_torch, causal),
        onnxruntime=partial(_in_onnxruntime, causal),
        jax=partial(_in_jax, causal),
    )


def _gradient(*sizes, causal=False):
    """The result and the three gradients, as a training step needs them."""
    name, shapes, flops = _job(sizes, causal)

    def both(vjp, function, q, k, v, grad):
        y, pull_back = vjp(function, q, k, v)
        return y, *pull_back(grad)

    def ours(ops, *arrays):
        import declops

        attend = partial(ops.attention, causal=causal)
        return partial(declops.compile(partial(both, declops.vjp, attend)), *arrays)

    def in_torch(torch, *arrays):
        *operands, grad = arrays

        @torch.enable_grad()
        def call():
            y = _in_torch(causal, torch, *[x.requires_grad_() for x in operands])[0]()
            return y.detach(), *torch.autograd.grad(y, operands, grad)

        return call

    def in_jax(jax, *arrays):
        function, by_time = _jax_attention(jax, causal, *arrays)
        call = jitted(partial(both, jax.vjp, function), *by_time)
        return Variant(call, lambda ys: [y.swapaxes(1, 2) for y in ys])

    data = normal(*shapes, shapes[0])
    name = f"gradient of {name}"
    return Row("attention", name, data, flops=3.5 * flops, declops=ours, torch=in_torch, jax=in_jax)


def _weights(kind, m, k, n):
    """Every library has the very same weights, in this format or in any wider one that it has."""
    bits = {"8 bits": 8, "4 bits": 4}.get(kind, 16)

    def data(rng):
        limit = 2 ** (min(bits, 8) - 1)
        codes = rng.integers(1 - limit, limit, (n, k), np.int8)
        return [rng.standard_normal((m, k), "float32"), codes, np.float32(1 / limit)]

    def ours(ops, x, codes, scale):
        import declops

        if bits == 16:
            w = read_only(ops.cast(codes * scale, dtype=kind))
            return partial(declops.compile(lambda x: x @ w.T), x)
        stored, scales, layout = ops.quantize(codes, bits=bits)
        scales[:] = scale.view("uint32") >> 16
        stored[:] = codes if bits == 8 else codes[:, ::2] & 15 | codes[:, 1::2] << 4
        return partial(ops.quantized_matmul, x, stored, scales, layout)

    def in_torch(torch, x, codes, scale):
        linear, types = torch.nn.functional.linear, [torch.float32, torch.float16, torch.bfloat16]
        calls = [partial(linear, x.to(each), (codes * scale).to(each)) for each in types]
        if bits < 16:
            halves = x.bfloat16(), codes, scale.bfloat16().expand(n).contiguous()
            calls.append(partial(torch._weight_int8pack_mm, *halves))
        return [Variant(call, lambda y: y.float()) for call in calls]

    def in_onnxruntime(_, x, codes, scale):
        calls = [onnx_node("MatMul", x, constants=[(codes * scale).T.copy()])]
        for own in (8, 4)[: (bits <= 8) + (bits == 4)]:
            raised = (codes.astype(int) + 2 ** (own - 1)).astype("uint8")
            stored = raised if own == 8 else raised[:, ::2] | raised[:, 1::2] << 4
            constants = stored.reshape(n, k // 32, -1), np.full(n * k // 32, scale)
            sizes = {"K": k, "N": n, "bits": own, "block_size": 32, "domain": "com.microsoft"}
            # At level 4 it rounds x to 8 bits too.
            calls += [
                onnx_node("MatMulNBits", x, constants=constants, accuracy_level=level, **sizes)
                for level in (0, 4)
            ]
        return calls

    return Row(
        "attention",
        f"{m}x{k}x{n}, {kind}",
        data,
        tolerance=0.05,
        flops=2 * m * k * n,
        nbytes=k * n * bits / 8,
        declops=ours,
        torch=in_torch,
        onnxruntime=in_onnxruntime,
        numpy=lambda np, x, codes, scale: partial(np.matmul, x, (codes * scale).T),
    )


_KINDS = "float16", "bfloat16", "8 bits", "4 bits"
ROWS = [
    _attention(8, 12, 12, 128, 128, 64),
    _attention(1, 8, 8, 2048, 2048, 64, causal=True),
    _gradient(1, 8, 8, 2048, 2048, 64, causal=True),
    _attention(1, 32, 8, 1, 4096, 128),
    *[_weights(kind, 1, 8192, 4096) for kind in _KINDS],
]
SWEEP = [
    _attention(1, 12, 12, 16, 16, 32),
    _attention(4, 6, 6, 197, 197, 64),
    _attention(2, 16, 4, 500, 500, 128, causal=True),
    _attention(1, 9, 3, 1, 700, 64),
    _attention(16, 12, 12, 1, 300, 64),
    _gradient(16, 4, 4, 64, 64, 16, causal=True),
    _gradient(4, 6, 6, 197, 197, 64),
    *[
        _weights(kind, *sizes)
        for kind in _KINDS[1:]
        for sizes in [(1, 576, 49152), (4, 2048, 2048), (100, 1536, 576)]
    ],
]
