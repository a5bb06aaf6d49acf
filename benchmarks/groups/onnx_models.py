"""One ONNX file in each engine. `benchmarks.sentences` times a stream of new lengths."""

from functools import partial
from pathlib import Path

import numpy as np

from benchmarks.peers import thread_count
from benchmarks.row import Row


def minilm(name="model"):
    from huggingface_hub import hf_hub_download

    return hf_hub_download("Xenova/all-MiniLM-L6-v2", f"onnx/{name}.onnx")


def light(name):
    import onnx

    return str(Path(onnx.__file__).parent / "backend/test/data/light" / f"light_{name}.onnx")


def _in_declops(path):
    import declops.onnx

    model = declops.onnx.load(path)
    return [x.name for x in model.get_inputs()], partial(model.run, None)


def _in_onnxruntime(path):
    import onnxruntime

    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads, options.log_severity_level = thread_count(), 3
    session = onnxruntime.InferenceSession(path, options)
    return [x.name for x in session.get_inputs()], partial(session.run, None)


def _in_openvino(path):
    import openvino

    options = {"INFERENCE_PRECISION_HINT": "f32", "INFERENCE_NUM_THREADS": thread_count()}
    model = openvino.Core().compile_model(path, "CPU", options)
    request = model.create_infer_request()
    return [x.any_name for x in model.inputs], lambda feed: request.infer(
        feed, share_inputs=True
    ).to_tuple()


# Each loads a file, and gives the names of its inputs and a function of a dict of those.
ENGINES = {"declops": _in_declops, "onnxruntime": _in_onnxruntime, "openvino": _in_openvino}


def sentences(rng, batch, length):
    shape = batch, length
    return [rng.integers(1000, 30000, shape), np.ones(shape, np.int64), np.zeros(shape, np.int64)]


def _row(name, find, data, tolerance=1e-3):
    def call(engine, _, *arrays):
        names, run = engine(find())
        return partial(run, dict(zip(names, arrays, strict=True)))

    calls = {library: partial(call, engine) for library, engine in ENGINES.items()}
    return Row("onnx", name, data, tolerance=tolerance, **calls)


def _encoders(*shapes):
    # A rounding that falls the other way grows from layer to layer, so only shapes are compared.
    for kind, file, tolerance in ("", "model", 1e-3), (", quantised", "model_quantized", None):
        for batch, length in shapes:
            data = partial(sentences, batch=batch, length=length)
            yield _row(f"MiniLM {batch}x{length}{kind}", partial(minilm, file), data, tolerance)


def _classifiers(*names):
    for name in names:
        yield _row(
            name, partial(light, name), lambda rng: [rng.random((1, 3, 224, 224), "float32")]
        )


ROWS = [
    *_encoders((1, 16), (1, 128), (16, 128)),
    *_classifiers("resnet50", "squeezenet", "shufflenet"),
]
SWEEP = [
    *_encoders((1, 5), (3, 47)),
    *_classifiers("inception_v1", "inception_v2", "densenet121", "zfnet512"),
]
