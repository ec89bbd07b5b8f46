"""plait.functional beside torch.nn.functional in float64."""

import math

import plait
import pytest
import torch
from operands import FLOATS, REALS, check, name_of, operand, values, viewed, widened
from plait import functional
from random_views import attempt, attempt_peer, cases, random_sizes, to_torch
from torch.nn import functional as peer

pytestmark = pytest.mark.filterwarnings("ignore::UserWarning")


def compare(name, arguments, scale=1, function=None, **options):
    """A pair among the arguments is a tensor of each library. Returns whether both took them."""
    ours = [a[0] if isinstance(a, tuple) else a for a in arguments]
    theirs = [widened(a[1]) if isinstance(a, tuple) else a for a in arguments]
    result = attempt(lambda: getattr(functional, name)(*ours, **options))
    expected = attempt_peer(lambda: (function or getattr(peer, name))(*theirs, **options))
    note = (name, [getattr(a, "shape", a) for a in ours], options)
    assert (result is None) == (expected is None), note
    if result is not None:
        dtype = arguments[0][1].dtype
        narrow = dtype.itemsize == 2
        check(result, expected, dtype, 1 if narrow else 64, scale / 100 if narrow else scale, note)
    return result is not None


def maybe(rng, pair):
    return pair if rng.random() < 0.7 else None


def pair(rng, choices):
    return [rng.choice(choices) for _ in "hw"]


def image(rng, dtypes, specials=0.0):
    sizes = (rng.randint(1, 3), rng.choice([1, 3, 20]), *pair(rng, [1, 2, 5, 12, 17, 45, 80]))
    return operand(rng, sizes, dtypes, specials)


def test_activations_and_layers():
    for rng in cases(100):
        dtypes = [rng.choice(FLOATS)]
        sizes = (*random_sizes(rng, rng.randint(0, 3)), rng.choice([2, 5, 70]))
        x = operand(rng, sizes, dtypes)
        for name in ("relu", "leaky_relu", "silu", "gelu", "sigmoid", "tanh"):
            compare(name, [x])
        compare("gelu", [x], approximate="tanh")
        compare("normalize", [x], p=rng.choice([1.0, 2.0]), dim=rng.randrange(len(sizes)))
        compare("l2_normalize", [x], function=lambda t: peer.normalize(t, dim=-1))
        compare(
            "linear",
            [x, operand(rng, (9, sizes[-1]), dtypes), maybe(rng, operand(rng, (9,), dtypes))],
            30,
        )
        shape = list(sizes[-rng.randint(1, len(sizes)) :])
        weight, bias = (maybe(rng, operand(rng, shape, dtypes)) for _ in "wb")
        compare("layer_norm", [x, shape, weight, bias], 30)
        compare("rms_norm", [x, shape, weight], eps=1e-3)
        table = operand(rng, (7, 3), dtypes)
        ids = torch.randint(7, sizes)
        check(functional.embedding(viewed(rng, ids), table[0]), table[1][ids], roundings=0)


def test_norms_of_channels():
    for rng in cases(100):
        dtypes = [rng.choice(FLOATS)]
        x = operand(rng, (2, 6, *random_sizes(rng, rng.randint(1, 3), 0)), dtypes)
        mean, weight, bias = (operand(rng, (6,), dtypes) for _ in "mwb")
        variance = values(rng, (6,), dtypes[0]).abs() + 0.1
        affine = [maybe(rng, weight), maybe(rng, bias)]
        compare("batch_norm", [x, mean, (viewed(rng, variance), variance), *affine], 10)
        compare(
            "group_norm",
            [x, rng.choice([1, 2, 3, 4]), *affine],
            1000 if dtypes == ["float64"] else 10,
        )


@pytest.mark.parametrize("name", ["conv1d", "conv2d", "conv_transpose1d", "conv_transpose2d"])
def test_convolutions(name):
    axes = int(name[-2])
    taken = 0
    for rng in cases(120):
        dtypes, groups = [rng.choice(FLOATS)], rng.choice([1, 1, 2, 3])
        inputs, filters = rng.choice([1, 2, 7]), rng.choice([1, 3, 20])
        batch = rng.choice([(), (1,), (3,)])
        x = operand(rng, (*batch, groups * inputs, *pair(rng, [1, 4, 9, 30])[:axes]), dtypes)
        channels = (groups * inputs, filters) if "transpose" in name else (groups * filters, inputs)
        weight = operand(rng, (*channels, *pair(rng, [1, 2, 3, 5])[:axes]), dtypes)
        bias = maybe(rng, operand(rng, (groups * filters,), dtypes))
        options = {key: pair(rng, [1, 1, 2, 3])[:axes] for key in ("stride", "dilation")}
        options |= {"padding": pair(rng, [0, 1, 2])[:axes], "groups": groups}
        if "transpose" in name:
            options["output_padding"] = [rng.randrange(s) for s in options["stride"]]
            if any(
                (i - 1) * s + d * (k - 1) + o - 2 * p < 0
                for i, k, s, d, p, o in zip(
                    x[0].shape[-axes:],
                    weight[0].shape[2:],
                    *(options[key] for key in ("stride", "dilation", "padding", "output_padding")),
                    strict=True,
                )
            ):
                continue  # where PyTorch may give an empty result
        taken += compare(name, [x, weight, bias], 30, **options)
    assert taken > 50


def test_convolutions_that_are_taken_in_parts():
    rng = next(cases(1))
    for name, sizes, kernel in [
        ("conv2d", (2, 16, 100, 120), (3, 3)),
        ("conv1d", (1, 64, 9000), (3,)),
    ]:
        weight = operand(rng, (4, sizes[1], *kernel), ["float32"])
        assert compare(name, [operand(rng, sizes, ["float32"]), weight], 30, padding=1)


def test_pooling():
    for rng in cases(200):
        kernel = pair(rng, [1, 2, 3, 5])
        options = {
            "stride": pair(rng, [1, 2, 3]),
            "padding": [rng.randint(0, k // 2) for k in kernel],
            "ceil_mode": rng.random() < 0.5,
        }
        x = image(rng, [*FLOATS, "uint8", "int16"], rng.choice([0, 0.05]))
        compare(
            "max_pool2d",
            [x, kernel],
            dilation=rng.choice([1, 2]) if min(x[0].shape[2:]) > 2 else 1,
            **options,
        )
        x = image(rng, FLOATS)
        compare("avg_pool2d", [x, kernel], count_include_pad=rng.random() < 0.5, **options)
        compare("adaptive_avg_pool2d", [x, pair(rng, [1, 1, 3, 7, 20])])


def test_pad():
    for rng in cases(200):
        x = image(rng, FLOATS)
        compare(
            "pad",
            [x, [rng.randint(0, 3) for _ in range(4)]],
            mode=rng.choice(["reflect", "replicate", "circular"]),
        )
        x = operand(rng, random_sizes(rng, 3), REALS)
        compare("pad", [x, [rng.randint(-1, 3) for _ in range(2 * rng.randint(0, 3))]], value=1)


def test_interpolate():
    for rng in cases(400):
        mode = rng.choice(["nearest", "nearest-exact", "bilinear", "bicubic"])
        x = image(rng, ["float32"] if "nearest" in mode else FLOATS)
        sized = rng.random() < 0.7 or min(x[0].shape[2:]) < 5
        options = (
            {"size": pair(rng, [1, 3, 12, 31, 100])}
            if sized
            else {"scale_factor": rng.choice([0.5, 0.7, 2, 2.3])}
        )
        if "nearest" in mode:
            expected = peer.interpolate(x[1].contiguous(), mode=mode, **options)
            check(
                functional.interpolate(x[0], mode=mode, **options),
                expected,
                roundings=0,
                note=(mode, options),
            )
        elif 1 not in options.get("size", []):  # PyTorch's antialiasing is wrong for a width of 1
            options |= rng.choice([{}, {"antialias": True}, {"align_corners": True}])
            compare("interpolate", [x], 30, mode=mode, **options)


@pytest.mark.parametrize("mode", ["nearest-exact", "bilinear", "bicubic"])
def test_a_factor_that_leaves_a_size_as_it_is(mode):
    x = torch.randn(1, 1, 9, 40)
    assert compare("interpolate", [(plait.from_dlpack(x), x)], mode=mode, scale_factor=1.1)


def test_a_resized_uint8_image_is_rounded_once_and_stays_channels_last():
    x = torch.randint(256, (1, 90, 120, 3), dtype=torch.uint8).permute(0, 3, 1, 2)
    for mode in ("bilinear", "bicubic"):
        options = {"size": (40, 170), "mode": mode, "antialias": True}
        ours = functional.interpolate(plait.from_dlpack(x), **options)
        assert ours.is_contiguous(plait.channels_last)
        assert (
            to_torch(ours) - peer.interpolate(x.double(), **options).clamp(0, 255)
        ).abs().max() < 0.501


def test_stft():
    for rng in cases(60):
        n_fft = rng.choice([1, 2, 7, 16, 60, 97, 400, 512])
        ours, x = operand(
            rng, (*rng.choice([(), (2,)]), n_fft + rng.choice([1, 300, 3000])), FLOATS[2:]
        )
        length = rng.randint(1, n_fft)
        window = maybe(rng, operand(rng, (length,), [name_of(x.dtype)]))
        options = {key: rng.random() < 0.5 for key in ("center", "normalized", "onesided")}
        options |= {
            "hop_length": rng.choice([5, 160]),
            "win_length": length,
            "return_complex": True,
        }
        expected = torch.stft(x.double(), n_fft, window=window and window[1].double(), **options)
        check(
            functional.stft(ours, n_fft, window=window and window[0], **options),
            expected,
            x.dtype.to_complex(),
            16,
            10 * math.sqrt(n_fft),
            options,
        )


def test_attention_with_a_bias_and_a_window():
    for rng in cases(100):
        queries = rng.choice([1, 3, 4, 16, 40])
        keys = queries + rng.choice([0, 5, 200])
        (q, x), (k, y), (v, z) = (
            operand(rng, (2, h, n, 8), ["float32"]) for h, n in [(4, queries), (2, keys), (2, keys)]
        )
        bias, added = operand(
            rng, rng.choice([(keys,), (4, queries, keys), (2, 1, 1, keys)]), FLOATS[:3]
        )
        window = rng.choice([None, 1, 3, 17, 100])
        shown = torch.ones(queries, keys, dtype=torch.bool).tril(keys - queries)
        shown &= shown.triu(keys - queries - (window or keys) + 1)
        expected = peer.scaled_dot_product_attention(
            x.double(),
            y.double(),
            z.double(),
            added.double().masked_fill(~shown, -math.inf),
            enable_gqa=True,
        )
        ours = functional.attention(q, k, v, True, bias=bias, sliding_window=window)
        check(ours, expected, torch.float32, 64, 10, (queries, keys, window))
