"""Times PyTorch on the operations or on a model, and prints it beside plait's results."""

import argparse
import csv
import json
import math
import time
from collections.abc import Callable
from pathlib import Path

import torch
from cuda_torch import BATCHES, CACHE_MULTIPLE, FEWEST_STEPS, MOST_SETS, seconds_for

F = torch.nn.functional
Step = Callable[[], object]


def prepare(case: dict[str, str], device: str) -> tuple[Step, int]:
    """One step on tensors of its own, and their bytes.

    PyTorch gets activations of the weight's or the cache's dtype, and bfloat16 in place of a
    quantized weight. So its products are cuBLAS's, and at less precision than plait's `exact`.
    """
    s = [int(size) for size in case["sizes"].split(",")]
    dtype = getattr(torch, case["type"] if case["type"] in ("float32", "float16") else "bfloat16")

    def random(*sizes: int) -> torch.Tensor:
        return torch.randn(sizes, dtype=dtype, device=device)

    if case["op"] == "linear":
        x, y = random(s[0], s[2]), random(s[1], s[2])
        return lambda: F.linear(x, y), y.nbytes
    if case["op"] == "attention":
        x, y = random(1, s[0], s[2], s[4]), random(2, 1, s[1], s[3], s[4])
        # is_causal aligns to the first key, so it means the same only for a whole prompt.
        options = {"is_causal": s[2] == s[3], "enable_gqa": True}
        return lambda: F.scaled_dot_product_attention(x, y[0], y[1], **options), y.nbytes
    x = random(*s)
    if case["op"] == "rope":  # as transformers does it, with the sines at hand
        cos, sin = random(2, s[0], 1, s[2])
        low, high = x.chunk(2, -1)
        return lambda: x * cos + torch.cat((-high, low), -1) * sin, x.nbytes
    y = random(s[1], s[1], 3, 3) if case["op"] == "conv2d" else random(*s)
    ids = torch.arange(s[0], device=device).flip(0)
    steps: dict[str, Step] = {
        "add": lambda: x + y,
        "silu": lambda: F.silu(x),
        "sum": lambda: x.sum(-1),
        "cumsum": lambda: x.cumsum(-1),
        "softmax": lambda: x.softmax(-1),
        "rms_norm": lambda: F.rms_norm(x, s[-1:], eps=1e-6),
        "sort": x.sort,
        "sample": lambda: (x.topk(50).values.softmax(-1).cumsum(-1) < 0.5).sum(-1),
        "index_select": lambda: x.index_select(0, ids),
        "embedding": lambda: F.embedding(ids, x),
        "scatter": lambda: y.scatter_(0, ids[:, None].expand_as(x), x),
        "randn": y.normal_,
        "quantize": lambda: x.to(torch.int8),  # the same traffic; qint8 is deprecated
        "quant_params": lambda: x.aminmax().max.item(),
        "matmul": lambda: x @ y.mT,
        "conv2d": lambda: F.conv2d(x, y),
        "max_pool2d": lambda: F.max_pool2d(x, 2),
    }
    return steps[case["op"]], x.nbytes


def microseconds(case: dict[str, str], device: str) -> float:
    cache = 0 if device == "cpu" else torch.cuda.get_device_properties(device).L2_cache_size
    first, size = prepare(case, device)
    count = min(CACHE_MULTIPLE * cache // size + 1, MOST_SETS)
    steps = [first] + [prepare(case, device)[0] for _ in range(count - 1)]
    steps *= math.ceil(FEWEST_STEPS / count)
    batch = steps
    seconds_for(steps, device)
    if case["launch"] == "graph" and device != "cpu":
        graph = torch.cuda.CUDAGraph()
        with torch.cuda.graph(graph):
            for step in steps:
                step()
        batch = [graph.replay]
    return min(seconds_for(batch, device) for _ in range(BATCHES)) / len(steps) * 1e6


def compare_operations(cases: Path, results: Path, device: str) -> None:
    torch.backends.cudnn.allow_tf32 = False  # plait does not round float32 either
    runs = json.loads(results.read_text())["benchmarks"]
    plait = {run["name"].split("/")[0]: run for run in runs}
    lines = [line for line in cases.read_text().splitlines() if not line.startswith("#")]
    print(f"PyTorch {torch.__version__} on {device}; microseconds, and PyTorch's over plait's")
    print(f"{'operation':32}{'plait':>10}{'share':>7}{'PyTorch':>10}{'ratio':>7}")
    for case in csv.DictReader(lines, delimiter="\t"):
        ours, theirs = plait[case["name"]], microseconds(case, device)
        row = f"{case['name']:32}{ours['us']:10.1f}{ours['share']:7.0%}"
        print(f"{row}{theirs:10.1f}{theirs / ours['us']:7.2f}", flush=True)


def time_model(folder: Path, prompt_tokens: int, new_tokens: int, device: str) -> None:
    import transformers  # only this part needs it

    model = transformers.AutoModelForCausalLM.from_pretrained(folder, dtype="auto").to(device)
    prompt = torch.arange(3, 3 + prompt_tokens, device=device)[None]

    def seconds(count: int) -> float:
        began = time.perf_counter()
        model.generate(prompt, min_new_tokens=count, max_new_tokens=count, do_sample=False).cpu()
        return time.perf_counter() - began

    first = min(seconds(1) for _ in range(3))
    rest = min(seconds(1 + new_tokens) for _ in range(2)) - first
    print(f"transformers {transformers.__version__}, not compiled, in tokens a second:")
    print(f"prompt {prompt_tokens / first:.1f}, decode {new_tokens / rest:.1f}")


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--operations", nargs=2, type=Path, metavar=("CASES", "RESULTS"))
    parser.add_argument("--model", type=Path)
    parser.add_argument("--prompt-tokens", type=int, default=512)
    parser.add_argument("--new-tokens", type=int, default=128)
    parser.add_argument("--device", default="cuda", help="cpu only rehearses this script")
    given = parser.parse_args()
    if given.operations:
        compare_operations(given.operations[0], given.operations[1], given.device)
    if given.model:
        time_model(given.model, given.prompt_tokens, given.new_tokens, given.device)


if __name__ == "__main__":
    main()
