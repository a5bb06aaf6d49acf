"""Train a small convolutional network on scikit-learn's 8x8 digits, and plot its loss."""

import argparse

import numpy as np
from adam import Adam
from matplotlib.figure import Figure
from sklearn.datasets import load_digits
from sklearn.model_selection import train_test_split
from tqdm import trange

from declops import RandomGenerator, ops

BATCH = 32


def initial_parameters(rng):
    def normal(shape, terms):
        return rng.standard_normal(shape, "float32") * (2 / terms) ** 0.5

    weights = {
        "conv1": normal((32, 1, 3, 3), 9),
        "conv2": normal((64, 32, 3, 3), 32 * 9),
        "dense": normal((64 * 4 * 4, 10), 64 * 4 * 4),
    }
    sizes = {"bias1": 32, "bias2": 64, "bias3": 10}
    return weights | {name: np.zeros(size, "float32") for name, size in sizes.items()}


def network(p, images, dropout_rng=None):
    x = ops.relu(ops.conv2d(images, p["conv1"], p["bias1"], padding=1))
    x = ops.relu(ops.conv2d(x, p["conv2"], p["bias2"], padding=1))
    x = ops.maxpool2d(x, kernel_size=2, strides=2).reshape(len(images), -1)
    if dropout_rng:
        x = ops.dropout(x, keep=0.5, rng=dropout_rng)
    return x @ p["dense"] + p["bias3"]


def loss(p, images, labels, dropout_rng):
    logits = network(p, images, dropout_rng)
    return ops.softmax_cross_entropy_loss(logits, 1.0, labels, label_smoothing=0.1)


def train(images, digits, epochs, seed):
    """The trained parameters, and the loss of each batch of each epoch."""
    rng, dropout_rng = np.random.default_rng(seed), RandomGenerator(seed)
    optimiser, labels = Adam(loss, initial_parameters(rng)), np.eye(10, dtype="float32")[digits]
    losses = np.empty((epochs, len(images) // BATCH))
    for epoch in (progress := trange(epochs, unit="epoch")):
        rate = 0.005 * (1 - epoch / epochs)
        batches = rng.choice(len(images), (losses.shape[1], BATCH), replace=False)
        losses[epoch] = [optimiser.step(rate, images[k], labels[k], dropout_rng) for k in batches]
        progress.set_postfix(loss=losses[epoch].mean())
    return optimiser.parameters, losses


def plot(losses, title, path):
    figure = Figure(figsize=(7, 4), layout="constrained")
    axes = figure.subplots()
    axes.plot(np.linspace(0, len(losses), losses.size), losses.flat, alpha=0.4, label="each batch")
    axes.plot(np.arange(len(losses)) + 0.5, losses.mean(1), "C0.-", label="mean of the epoch")
    axes.set(xlabel="epoch", ylabel="training loss (smoothed cross entropy)", title=title)
    axes.legend()
    figure.savefig(path)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--epochs", type=int, default=20)
    parser.add_argument("--seed", type=int, default=0, help="of the split, weights and batches")
    parser.add_argument("--plot", default="digits_loss.png", help="the file to draw the loss in")
    options = parser.parse_args()
    if options.epochs < 1 or options.seed < 0:
        parser.error("--epochs must be at least 1, and --seed at least 0")

    data = load_digits()
    images = data.images[:, None].astype("float32") / 16
    images, held_out, digits, answers = train_test_split(
        images, data.target, test_size=0.25, stratify=data.target, random_state=options.seed
    )
    parameters, losses = train(images, digits, options.epochs, options.seed)
    accuracy = np.mean(network(parameters, held_out).argmax(1) == answers)
    print(result := f"Accuracy on {len(answers)} held-out images: {accuracy:.1%}")
    try:
        plot(losses, result, options.plot)
    except (OSError, ValueError) as error:
        raise SystemExit(f"cannot draw the loss in {options.plot}: {error}") from None
    print(f"The loss is drawn in {options.plot}")


if __name__ == "__main__":
    main()
