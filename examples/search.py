"""Find the lines of a text that best match a question. The first run downloads a model of 90 MB."""

import argparse
import sys
from pathlib import Path

import numpy as np
from huggingface_hub import hf_hub_download
from tokenizers import Tokenizer

import declops.onnx

MODEL = "Xenova/all-MiniLM-L6-v2"
BATCH, MAX_TOKENS = 16, 256


def embedder():
    model = declops.onnx.load(hf_hub_download(MODEL, "onnx/model.onnx"))
    tokenizer = Tokenizer.from_file(hf_hub_download(MODEL, "tokenizer.json"))
    tokenizer.enable_truncation(MAX_TOKENS)
    tokenizer.enable_padding(pad_to_multiple_of=16)  # since each new length is compiled

    @declops.compile
    def pooled(tokens, mask):
        """The model, and the NumPy code around it, as one graph."""
        (states,) = model(tokens, mask, np.zeros_like(tokens)).values()
        total = np.where(mask[..., None], states, 0).sum(axis=1)
        return total / np.linalg.norm(total, axis=1, keepdims=True)

    def embed(texts):
        encoded = tokenizer.encode_batch(texts)
        tokens = np.array([each.ids for each in encoded])
        mask = np.array([each.attention_mask for each in encoded])
        return pooled(tokens, mask)

    return embed


def main():
    sys.stdout.reconfigure(encoding="utf-8")  # redirected on Windows, it lacks most letters
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("text", type=Path)
    parser.add_argument("question")
    options = parser.parse_args()
    try:
        lines = options.text.read_text("utf-8-sig").splitlines()
        embed = embedder()
    except (OSError, UnicodeError) as error:
        raise SystemExit(f"cannot read the text as UTF-8, or download the model: {error}") from None
    # By length, so that a batch has little padding.
    lines = sorted({line.strip() for line in lines} - {""}, key=len)
    if not lines:
        raise SystemExit(f"{options.text} is empty")
    vectors = np.concatenate([embed(lines[k : k + BATCH]) for k in range(0, len(lines), BATCH)])
    scores = vectors @ embed([options.question])[0]
    for k in np.argsort(-scores)[:5]:
        print(f"{scores[k]:.2f}  {lines[k]}")


if __name__ == "__main__":
    main()
