"""Stream an answer from SmolLM2, a small Llama. The first run downloads its 270 MB."""

import argparse
import json
import sys
from pathlib import Path

import ml_dtypes  # noqa: F401  (it gives NumPy the checkpoint's bfloat16)
import numpy as np
from huggingface_hub import hf_hub_download
from safetensors import safe_open
from tokenizers import Tokenizer
from tokenizers.decoders import DecodeStream

import declops
from declops import ops

MODEL = "HuggingFaceTB/SmolLM2-135M-Instruct"
PROMPT = """<|im_start|>system
You are a helpful AI assistant named SmolLM, trained by Hugging Face<|im_end|>
<|im_start|>user
{}<|im_end|>
<|im_start|>assistant
"""


class Llama:
    """A matrix of `weights` is an array, or else the tuple that `ops.quantize` makes of one."""

    def __init__(self, config, weights):
        self.config, self.weights = config, weights
        self.width = config["hidden_size"] // config["num_attention_heads"]

    def linear(self, x, name):
        w = self.weights[name]
        return ops.quantized_matmul(x, *w) if isinstance(w, tuple) else x @ w.T

    def embed(self, tokens):
        w = self.weights["embed_tokens"]
        if isinstance(w, tuple):
            return ops.dequantize(*(ops.gather(part, tokens) for part in w))
        return ops.gather(w, tokens).astype(np.float32)

    def norm(self, x, name):
        return ops.rms_norm(x, self.weights[name], epsilon=self.config["rms_norm_eps"])

    def attend(self, x, name, cache, start):
        def heads(projection):
            y = self.linear(x, f"{name}.{projection}_proj")
            return y.reshape(1, len(x), -1, self.width).swapaxes(1, 2)

        def rotated(y):
            return ops.rope(y, start + np.arange(len(x)), base=self.config["rope_theta"])

        (keys, values), end = cache, start + len(x)
        keys[:, :, start:end] = rotated(heads("k"))
        values[:, :, start:end] = heads("v")
        lengths = end + np.zeros(1, int)
        y = ops.attention(rotated(heads("q")), keys, values, lengths=lengths, causal=True)
        return self.linear(y.swapaxes(1, 2).reshape(x.shape), f"{name}.o_proj")

    def feed_forward(self, x, name):
        gate = ops.silu(self.linear(x, f"{name}.gate_proj"))
        return self.linear(gate * self.linear(x, f"{name}.up_proj"), f"{name}.down_proj")

    @declops.compile
    def logits(self, tokens, start, caches):
        """Of the token after these, which go into the caches from the position `start` on."""
        x = self.embed(tokens)
        for number, cache in enumerate(caches):
            layer = f"layers.{number}"
            normal = self.norm(x, f"{layer}.input_layernorm")
            x = x + self.attend(normal, f"{layer}.self_attn", cache, start)
            normal = self.norm(x, f"{layer}.post_attention_layernorm")
            x = x + self.feed_forward(normal, f"{layer}.mlp")
        return self.linear(self.norm(x[-1], "norm"), "embed_tokens")

    def generate(self, tokens, count):
        """The likeliest next token, `count` times."""
        shape = 1, self.config["num_key_value_heads"], len(tokens) + count, self.width
        layers = range(self.config["num_hidden_layers"])
        caches = [(np.empty(shape, np.float32), np.empty(shape, np.float32)) for _ in layers]
        start = 0
        for _ in range(count):
            token = int(self.logits(np.array(tokens), start, caches).argmax())
            yield token
            start, tokens = start + len(tokens), [token]


def stored(w, bits):
    """Read-only, and so a constant: a compiled function neither copies it nor checks it."""
    if w.ndim == 2 and bits < 16:
        w = ops.quantize(w, bits=bits)
    elif w.ndim == 1 or bits == 32:
        w = w.astype(np.float32)
    return declops.tree_map(lambda x: np.frombuffer(x.tobytes(), x.dtype).reshape(x.shape), w)


def load(bits):
    config = json.loads(Path(hf_hub_download(MODEL, "config.json")).read_bytes())
    path = hf_hub_download(MODEL, "model.safetensors")

    def read(name):
        with safe_open(path, "numpy") as file:  # for each, or all the file would stay in memory
            return stored(file.get_tensor(name), bits)

    with safe_open(path, "numpy") as file:
        names = file.keys()
    return Llama(config, {n.removeprefix("model.").removesuffix(".weight"): read(n) for n in names})


def main():
    sys.stdout.reconfigure(encoding="utf-8")  # redirected on Windows, it lacks most letters
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("question")
    parser.add_argument("--bits", type=int, choices=[32, 16, 8, 4], default=16, help="of a weight")
    parser.add_argument("--tokens", type=int, default=256, help="the most that the answer has")
    options = parser.parse_args()
    try:
        model = load(options.bits)
        tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    except OSError as error:
        raise SystemExit(f"cannot download the model: {error}") from None
    prompt = tokenizer.encode(PROMPT.format(options.question)).ids
    room = model.config["max_position_embeddings"] - len(prompt)
    if room < 1:
        parser.error(f"the question is {1 - room} tokens longer than the model can read")
    stream = DecodeStream(skip_special_tokens=True)
    for token in model.generate(prompt, min(max(options.tokens, 0), room)):
        if token == model.config["eos_token_id"]:
            break
        print(stream.step(tokenizer, token) or "", end="", flush=True)
    print()


if __name__ == "__main__":
    main()
