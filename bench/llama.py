"""Times plait beside llama.cpp, on the same GGUF files and the same number of threads.

    python bench/llama.py build/release/bin LLAMA_BIN speed FILE.gguf ...
    python bench/llama.py build/release/bin LLAMA_BIN perplexity TEXT FILE.gguf ...
    python bench/llama.py build/release/bin LLAMA_BIN random FOLDER

LLAMA_BIN holds llama-bench, llama-perplexity and llama-quantize, built for this processor. The two
take turns. llama.cpp's figure is its best with and without flash attention and repacking. Both
warm up first. `random` writes a model of a billion random weights.
"""

import argparse
import json
import os
import re
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

PROMPT = 512
NEW_TOKENS = 128
DEPTH = 2048
FORMATS = ["Q8_0", "Q4_0", "Q4_K_M"]


@dataclass
class Output:
    text: str
    log: str
    peak_bytes: int


def run(command: list[object], threads: int) -> Output:
    environment = os.environ | {"PLAIT_NUM_THREADS": str(threads)}
    with tempfile.TemporaryFile("w+") as text, tempfile.TemporaryFile("w+") as log:
        process = subprocess.Popen(
            list(map(str, command)), stdout=text, stderr=log, env=environment
        )
        _, process.returncode, usage = os.wait4(process.pid, 0)
        text.seek(0)
        log.seek(0)
        if process.returncode != 0:
            sys.exit(log.read())
        return Output(text.read(), log.read(), usage.ru_maxrss * 1024)


def compare_speed(options: argparse.Namespace, file: Path, threads: int) -> None:
    def ours(prompt: int, new_tokens: int) -> tuple[float, int]:
        """The rate of decoding, or with none that of reading the prompt; and the peak memory."""
        command = [options.programs / "plait", "bench", "--model", file, "--precision", "fast"]
        command += ["--prompt-tokens", prompt, "--new-tokens", new_tokens, "--rounds", 1, "--json"]
        output = run(command, threads)
        key = "decode_tokens_per_second" if new_tokens else "prompt_tokens_per_second"
        return json.loads(output.text)[key], output.peak_bytes

    def theirs(flash: str, repacks: str, *work: object) -> tuple[list[float], int]:
        command = [options.llama / "llama-bench", "-m", file, "-t", threads, "-r", 1, "-o", "json"]
        output = run([*command, "-fa", flash, "--repack", repacks, *work], threads)
        return [each["avg_ts"] for each in json.loads(output.text)], output.peak_bytes

    rates: dict[str, list[list[float]]] = {name: [[], []] for name in ("prompt", "empty", "deep")}
    peaks: list[list[float]] = [[], []]
    decoding = {}
    for flash in options.flash.split(","):
        for repacks in options.repack.split(","):
            (prompt, empty), peak = theirs(flash, repacks, "-p", PROMPT, "-n", NEW_TOKENS)
            decoding[empty] = repacks
            our_prompt, our_peak = ours(PROMPT, 0)
            for side, figures in enumerate(
                [(our_prompt, ours(0, NEW_TOKENS)[0], our_peak), (prompt, empty, peak)]
            ):
                rates["prompt"][side].append(figures[0])
                rates["empty"][side].append(figures[1])
                peaks[side].append(figures[2])
    for flash in options.deep_flash.split(",") if options.depth else []:
        work = ["-p", 0, "-n", NEW_TOKENS, "-d", options.depth]
        rates["deep"][1] += theirs(flash, decoding[max(decoding)], *work)[0]
        rates["deep"][0].append(ours(options.depth, NEW_TOKENS)[0])
    cells = [
        f"{max(a):.0f} / {max(b):.0f} = {max(a) / max(b):.2f}x" if a else ""
        for a, b in rates.values()
    ]
    bandwidth = float(run([options.programs / "plait_read_bandwidth"], threads).text.split()[1])
    cells.append(f"{max(rates['empty'][0]) * file.stat().st_size / bandwidth:.0%}")
    cells.append(f"{max(peaks[0]) / 1e6:.0f} / {min(peaks[1]) / 1e6:.0f}")
    print(f"| {file.stem} | {threads} | {' | '.join(cells)} |", flush=True)


def speed(options: argparse.Namespace) -> None:
    print(
        f"| File | Threads | Prompt, plait / llama.cpp | Decoding | After {options.depth} tokens "
        "| Of memory speed | Peak MB |\n" + "|---" * 7 + "|"
    )
    for file in options.files:
        for threads in options.threads:
            compare_speed(options, file, threads)


def perplexity(options: argparse.Namespace) -> None:
    """As llama-perplexity does, it scores the second half of each chunk."""
    threads = max(options.threads)
    print("| File | llama.cpp | plait, fast | plait, exact |\n" + "|---" * 4 + "|")
    for file in options.files:
        command = [options.llama / "llama-perplexity", "-m", file, "-f", options.text]
        output = run([*command, "-c", PROMPT, "--chunks", options.chunks, "-t", threads], threads)
        figures = [float(re.findall(r"PPL = ([\d.]+)", output.text + output.log)[0])]
        for precision in ("fast", "exact"):
            command = [
                options.programs / "plait",
                "perplexity",
                file,
                options.text,
                "--window",
                PROMPT,
            ]
            command += [
                "--unscored",
                PROMPT // 2,
                "--windows",
                options.chunks,
                "--precision",
                precision,
            ]
            figures.append(float(run(command, threads).text))
        print(f"| {file.stem} | {' | '.join(f'{each:.3f}' for each in figures)} |", flush=True)


def random(options: argparse.Namespace) -> None:
    """In the shape of Llama 3.2 1B."""
    import gguf
    import torch

    width, inner, layers, heads, groups, vocabulary = 2048, 8192, 16, 32, 8, 128_256
    path = options.folder / "1B-bf16.gguf"
    writer = gguf.GGUFWriter(path, "llama")
    writer.add_embedding_length(width)
    writer.add_feed_forward_length(inner)
    writer.add_block_count(layers)
    writer.add_head_count(heads)
    writer.add_head_count_kv(groups)
    writer.add_vocab_size(vocabulary)
    writer.add_context_length(8192)
    writer.add_layer_norm_rms_eps(1e-5)
    writer.add_tokenizer_model("none")
    keys = width // heads * groups
    matrices = {"attn_q": (width, width), "attn_k": (keys, width), "attn_v": (keys, width)}
    matrices |= {"attn_output": (width, width), "ffn_down": (width, inner)}
    matrices |= {"ffn_gate": (inner, width), "ffn_up": (inner, width)}
    shapes = {f"blk.{i}.{name}": shape for i in range(layers) for name, shape in matrices.items()}
    torch.manual_seed(0)
    for name, shape in (shapes | {"token_embd": (vocabulary, width)}).items():
        data = (0.02 * torch.randn(shape)).bfloat16().view(torch.uint8).numpy()
        writer.add_tensor(f"{name}.weight", data, raw_dtype=gguf.GGMLQuantizationType.BF16)
    norms = [f"blk.{i}.{kind}" for i in range(layers) for kind in ("attn", "ffn")]
    for name in [*norms, "output"]:
        writer.add_tensor(f"{name}_norm.weight", torch.ones(width).numpy())
    writer.write_header_to_file()
    writer.write_kv_data_to_file()
    writer.write_tensors_to_file()
    writer.close()
    for name in FORMATS:
        run([options.llama / "llama-quantize", path, path.with_stem(f"1B-{name}"), name], 1)


def main() -> None:
    parser = argparse.ArgumentParser(
        description=__doc__, formatter_class=argparse.RawDescriptionHelpFormatter
    )
    parser.add_argument("programs", type=Path, help="the bin folder of a build")
    parser.add_argument("llama", type=Path, help="llama.cpp's")
    parser.add_argument(
        "--threads", type=lambda text: list(map(int, text.split(","))), default="1,2"
    )
    parser.add_argument("--depth", type=int, default=DEPTH, help="0 leaves the long context out")
    parser.add_argument("--flash", default="on,off", help="llama.cpp's settings to try")
    parser.add_argument("--deep-flash", default="on,off", help="likewise, in the long context")
    parser.add_argument("--repack", default="0,1", help="likewise")
    parser.add_argument("--chunks", type=int, default=4, help="the text must have so many")
    commands = parser.add_subparsers(required=True)
    for command in (speed, perplexity, random):
        own = commands.add_parser(command.__name__)
        own.set_defaults(command=command)
        if command is perplexity:
            own.add_argument("text", type=Path)
        if command is random:
            own.add_argument("folder", type=Path)
        else:
            own.add_argument("files", type=Path, nargs="+")
    options = parser.parse_args()
    options.command(options)


if __name__ == "__main__":
    main()
