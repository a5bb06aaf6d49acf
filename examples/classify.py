"""Say what images show, with a pretrained ResNet-18. The first run downloads its 47 MB."""

import argparse
import json
from functools import partial
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from PIL import Image, ImageOps
from safetensors.numpy import load_file
from tqdm import tqdm

import declops
from declops import ops

WEIGHTS = "timm/resnet18.a1_in1k", "model.safetensors"
CLASS_NAMES = "microsoft/resnet-50", "config.json"  # the same ImageNet classes; timm's lists none
# How the model was trained: the share of an image that it sees, and the statistics of colours.
SIZE, CROP = 224, 0.95
MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def resnet18(weights, images):
    def layer(x, conv, norm, stride=1):
        kernel = weights[f"{conv}.weight"]
        fields = "running_mean", "running_var", "weight", "bias"
        y = ops.conv2d(x, kernel, strides=stride, padding=kernel.shape[-1] // 2)
        return ops.batchnorm(y, *[weights[f"{norm}.{field}"] for field in fields], axis=1)

    def block(x, name):
        stride = 2 if f"{name}.downsample.0.weight" in weights else 1
        y = ops.relu(layer(x, f"{name}.conv1", f"{name}.bn1", stride))
        if stride == 2:
            x = layer(x, f"{name}.downsample.0", f"{name}.downsample.1", stride)
        return ops.relu(layer(y, f"{name}.conv2", f"{name}.bn2") + x)

    x = ops.relu(layer(images, "conv1", "bn1", 2))
    x = ops.maxpool2d(x, kernel_size=3, strides=2, padding=1)
    for stage in 1, 2, 3, 4:
        x = block(block(x, f"layer{stage}.0"), f"layer{stage}.1")
    return ops.reduce_mean(x, axis=(2, 3)) @ weights["fc.weight"].T + weights["fc.bias"]


def read_only(array):
    """A constant: a compiled function neither copies it nor checks it for changes."""
    return np.frombuffer(array.tobytes(), array.dtype).reshape(array.shape)


def read_image(path):
    """The middle of the picture, as a batch of one: [1, 3, SIZE, SIZE]."""
    try:
        with Image.open(path) as file:
            image = ImageOps.exif_transpose(file).convert("RGB")
    except (OSError, Image.DecompressionBombError) as error:
        raise SystemExit(f"cannot read {path}: {error}") from None
    square = ImageOps.fit(image, (SIZE, SIZE), bleed=(1 - CROP) / 2)
    pixels = (np.asarray(square, "float32") / 255 - MEAN) / DEVIATION
    return pixels.transpose(2, 0, 1)[None]


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("images", nargs="+", type=Path)
    paths = parser.parse_args().images
    try:
        weights = load_file(hf_hub_download(*WEIGHTS))
        names = json.loads(Path(hf_hub_download(*CLASS_NAMES)).read_bytes())["id2label"]
    except OSError as error:
        raise SystemExit(f"cannot download the model: {error}") from None

    weights = declops.tree_map(read_only, weights)
    network = declops.compile(partial(resnet18, weights))
    for path in tqdm(paths, unit="image", leave=False):
        chances, classes = ops.top_k(ops.softmax(network(read_image(path))[0]), k=5)
        rows = (f"{p:8.1%}  {names[str(k)]}" for p, k in zip(chances, classes, strict=True))
        tqdm.write("\n".join([str(path), *rows]))


if __name__ == "__main__":
    main()
