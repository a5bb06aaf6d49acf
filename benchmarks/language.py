"""SmolLM2 beside the same model in PyTorch. The training step is in the group `language`.

Each contestant runs in a new process, since the time to the second token counts from its start.
"""

import argparse
import json
import subprocess
import sys
import time
from functools import partial

from benchmarks.memory import resident_bytes

STARTED = time.perf_counter()
PROMPT, NEW_TOKENS, ROUNDS = list(range(1000, 1128)), 48, 3
OURS = {f"declops, {bits} bits": ("declops", bits) for bits in (32, 16, 8, 4)}
THEIRS = {"torch, float32": ("torch", 32), "torch, bfloat16": ("torch", 16)}


def _ours(bits):
    import declops
    from examples import chat

    model, sizes = chat.load(bits), []
    declops.tree_map(lambda w: sizes.append(w.nbytes), model.weights)
    return model.generate, sum(sizes)


def _theirs(bits):
    import torch
    from transformers import AutoModelForCausalLM

    dtype = torch.float32 if bits == 32 else torch.bfloat16
    model = AutoModelForCausalLM.from_pretrained("HuggingFaceTB/SmolLM2-135M-Instruct", dtype=dtype)

    @torch.inference_mode()
    def generate(tokens, count):
        cache = None
        for _ in range(count):
            found = model(torch.tensor([tokens]), past_key_values=cache, logits_to_keep=1)
            cache, tokens = found.past_key_values, [int(found.logits[0, -1].argmax())]
            yield tokens[0]

    return generate, sum(w.nbytes for w in model.parameters())


def _measure(library, bits):
    generate, stored = (_ours if library == "declops" else _theirs)(bits)
    runs = []
    for _ in range(ROUNDS):
        times, tokens = [time.perf_counter()], []
        for token in generate(PROMPT, NEW_TOKENS):
            times.append(time.perf_counter())
            tokens.append(token)
        runs.append(times)
    return {
        "prompt": min(times[1] - times[0] for times in runs),
        "rate": max((NEW_TOKENS - 2) / (times[-1] - times[2]) for times in runs),
        "second": runs[0][2] - STARTED,
        "resident": resident_bytes(),
        "stored": stored,
        "tokens": tokens,
    }


def _bandwidth():
    """Of summing an array that is far larger than any cache."""
    import numpy as np

    from benchmarks.timing import seconds_per_call
    from declops import ops

    x = np.ones((1 << 14, 1 << 14), np.float32)
    return x.nbytes / min(
        seconds_per_call(partial(ops.reduce_sum, x, axis=1)) for _ in range(ROUNDS)
    )


def main():
    parser = argparse.ArgumentParser(prog="python -m benchmarks.language", description=__doc__)
    parser.add_argument("-k", dest="text", default="", help="only those with this in their name")
    parser.add_argument("--alone", help=argparse.SUPPRESS)
    options, contestants = parser.parse_args(), OURS | THEIRS
    if options.alone:
        print(json.dumps(_measure(*contestants[options.alone])))
        return
    print(f"Memory is read at {_bandwidth() / 1e9:.0f} GB/s.\n")
    titles = "prompt", "tokens a second", "weights read at", "second token", "resident", "weights"
    print(f"| | {' | '.join(titles)} | same tokens |")
    print("|---" + "|--:" * 7 + "|")
    first = None
    for name in (name for name in contestants if options.text in name):
        command = [sys.executable, "-m", __spec__.name, "--alone", name]
        found = json.loads(subprocess.run(command, capture_output=True, check=True).stdout)
        first = first or found["tokens"]
        pairs = enumerate(zip(first, found["tokens"], strict=True))
        cells = [
            f"{found['prompt'] * 1e3:.0f} ms",
            f"{found['rate']:.0f}",
            f"{found['rate'] * found['stored'] / 1e9:.0f} GB/s",
            f"{found['second']:.2f} s",
            *[f"{found[key] / 1e6:.0f} MB" for key in ("resident", "stored")],
            str(next((k for k, (a, b) in pairs if a != b), NEW_TOKENS)),
        ]
        print(f"| {name} | {' | '.join(cells)} |", flush=True)


if __name__ == "__main__":
    main()
