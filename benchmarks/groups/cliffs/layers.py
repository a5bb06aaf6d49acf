"""Poolings, resizings, normalisations and losses, which only PyTorch has too."""

from collections.abc import Iterator
from typing import Any

from benchmarks.groups.cliffs.jobs import (
    FLOATS,
    SINGLE,
    WIDTH,
    Job,
    X,
    along,
    job,
    values,
)
from benchmarks.row import Row

IMAGES, PIXELS, VOLUMES = values(8, 32, 64, 64), values(4, 128, 128, 3), values(2, 16, 32, 32, 32)


def _functional(name: str, *arguments: Any, **keywords: Any) -> Job:
    return along(f"nn.functional.{name}", *arguments, **keywords)


def _on_pixels(name: str, *arguments: Any, **keywords: Any) -> Job:
    """For images whose channels are last."""
    function = _functional(name, *arguments, **keywords)
    return lambda torch, x: function(torch, x.permute(0, 3, 1, 2)).permute(0, 2, 3, 1)


def _loss(name: str, torch: str) -> Iterator[Row]:
    inputs = [X, values(low=0, high=1)]
    return job(
        name,
        FLOATS,
        inputs,
        lambda ops, p, z: getattr(ops, name)(p, 1, z),
        None,
        _functional(torch),
    )


def jobs() -> Iterator[Iterator[Row]]:
    for ours, theirs, x in [
        ("avgpool2d", "avg_pool2d", IMAGES),
        ("maxpool2d", "max_pool2d", IMAGES),
        ("avgpool3dnew", "avg_pool3d", VOLUMES),
        ("maxpool3dnew", "max_pool3d", VOLUMES),
    ]:
        for size in 2, 3:
            pool = along(ours, kernel_size=size, strides=2)
            yield job(f"{ours} of {size}", SINGLE, [x], pool, None, _functional(theirs, size, 2))
    yield job(
        "max_pool_with_argmax",
        SINGLE,
        [IMAGES],
        lambda ops, x: ops.max_pool_with_argmax(x, kernel_size=2, strides=2)[0],
        None,
        _functional("max_pool2d", 2),
    )
    yield job(
        "im2col",
        SINGLE,
        [IMAGES],
        lambda ops, x: ops.im2col(x, kernel_size=3).reshape(8, 288, -1),
        None,
        _functional("unfold", 3),
    )
    yield job(
        "col2im",
        SINGLE,
        [values(8, 32, 3, 3, 30, 30)],
        along("col2im", height=32, width=32),
        None,
        lambda torch, x: torch.nn.functional.fold(x.reshape(8, 288, -1), 32, 3),
    )
    doubled = _functional("interpolate", scale_factor=2)
    yield job(
        "upsampling2d", FLOATS, [IMAGES], along("upsampling2d", channels_last=False), None, doubled
    )
    for ours, mode in ("nearest_neighbor", "nearest-exact"), ("bilinear", "bilinear"):
        for size in (64, 64), (384, 384):
            resize = along(f"resize_{ours}", size=size, half_pixel=True)
            theirs = _on_pixels("interpolate", size, mode=mode)
            yield job(f"resize_{ours} to {size[0]}", SINGLE, [PIXELS], resize, None, theirs)
    areas = along("resize_area", size=(32, 32)), None, _on_pixels("interpolate", 32, mode="area")
    yield job("resize_area", SINGLE, [PIXELS], *areas)
    for ours, theirs, x in [
        ("depth_to_space", "pixel_shuffle", values(8, 4, 180, 180)),
        ("space_to_depth", "pixel_unshuffle", values(8, 1, 360, 360)),
    ]:
        move = along(ours, block_size=2, channels_last=False)
        yield job(ours, SINGLE, [x], move, None, _functional(theirs, 2))
    vectors = [values(32), values(32, low=0.5, high=2), values(32), values(32)]
    yield job(
        "batchnorm",
        FLOATS,
        [IMAGES, *vectors],
        along("batchnorm", axis=1),
        None,
        _functional("batch_norm"),
    )
    yield job("rms_norm", FLOATS, [X], "rms_norm", None, _functional("rms_norm", [WIDTH], eps=1e-5))
    yield job("prelu", FLOATS, [X, values(WIDTH)], "prelu", None, _functional("prelu"))
    yield job(
        "lrn",
        SINGLE,
        [values(8, 32, 32, 96)],
        along("lrn", depth=2),
        None,
        _on_pixels("local_response_norm", 5, alpha=5, beta=0.5),
    )
    yield _loss("mean_sqerr_loss", "mse_loss")
    yield _loss("absolute_difference_loss", "l1_loss")
    yield _loss("huber_loss", "huber_loss")
    yield _loss("sigm_cross_entropy_loss", "binary_cross_entropy_with_logits")
