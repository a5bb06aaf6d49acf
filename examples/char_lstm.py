"""Train an LSTM to predict the next character of a text, and let it write."""

import argparse
import sys
from pathlib import Path

import numpy as np
from adam import Adam
from tqdm import trange

import declops
from declops import ops

BATCH, WINDOW, EMBEDDING, CELLS = 32, 48, 32, 128


def initial_parameters(rng, letters):
    def normal(*shape):
        return rng.standard_normal(shape, "float32")

    return {
        "embedding": normal(letters, EMBEDDING),
        "w": normal(1, 1, EMBEDDING, 4, CELLS) / EMBEDDING**0.5,
        "u": normal(1, 1, CELLS, 4, CELLS) / CELLS**0.5,
        "b": np.zeros((1, 1, 4, CELLS), "float32"),
        "readout": normal(CELLS, letters) / CELLS**0.5,
        "prior": np.zeros(letters, "float32"),
    }


def network(p, codes, *state):
    """For codes of [steps, batch]: the logits of the next ones, and the state that follows."""
    y, *state = ops.lstm_forward(ops.gather(p["embedding"], codes), p["w"], p["u"], p["b"], *state)
    return y @ p["readout"] + p["prior"], state


def loss(p, windows):
    logits, _ = network(p, windows[:-1])
    labels = ops.onehot(windows[1:], depth=logits.shape[-1], dtype=logits.dtype)
    return ops.reduce_mean(ops.softmax_cross_entropy_loss_with_logits(logits, labels))


def train(codes, steps, rng):
    optimiser = Adam(loss, initial_parameters(rng, codes.max() + 1))
    for step in (progress := trange(steps, unit="batch")):
        starts = rng.integers(len(codes) - WINDOW, size=BATCH)
        windows = codes[starts + np.arange(WINDOW + 1)[:, None]]
        nats = optimiser.step(0.01 * (1 - step / steps), windows)
        progress.set_postfix(bits_per_character=nats / np.log(2), refresh=False)
    return optimiser.parameters


def sample(parameters, code, length, rng, temperature=0.7):
    for array in parameters.values():
        array.flags.writeable = False  # so that `predict` need not check them for changes

    @declops.compile
    def predict(code, h, c):
        logits, state = network(parameters, code, h, c)
        return ops.softmax(logits[0, 0] / temperature), state

    state = [np.zeros((1, 1, 1, CELLS), "float32")] * 2
    for _ in range(length):
        yield code
        chances, state = predict(np.array([[code]]), *state)
        code = rng.choice(len(chances), p=chances)


def main():
    sys.stdout.reconfigure(encoding="utf-8")  # redirected on Windows, it lacks most letters
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path, help="a text file in UTF-8")
    parser.add_argument("--steps", type=int, default=2000, help="batches to train on")
    parser.add_argument("--length", type=int, default=500, help="characters to write")
    parser.add_argument("--seed", type=int, default=0)
    options = parser.parse_args()
    if min(options.steps, options.length, options.seed) < 0:
        parser.error("--steps, --length and --seed must not be negative")
    try:
        text = options.text.read_text("utf-8-sig")
    except OSError as error:
        raise SystemExit(f"cannot read {options.text}: {error.strerror}") from None
    except UnicodeDecodeError as error:
        raise SystemExit(f"{options.text} is not UTF-8: see byte {error.start}") from None
    if len(text) <= WINDOW:
        raise SystemExit(f"{options.text} has {len(text)} characters, but needs {WINDOW + 1}")

    letters, codes = np.unique(list(map(ord, text)), return_inverse=True)
    rng = np.random.default_rng(options.seed)
    parameters = train(codes, options.steps, rng)
    print("".join(chr(letters[k]) for k in sample(parameters, codes[0], options.length, rng)))


if __name__ == "__main__":
    main()
