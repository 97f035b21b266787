"""Turns JSON Lines into cached tokens, beside Hugging Face datasets and the bare tokenizer."""

import hashlib
import json
import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from collections import defaultdict
from collections.abc import Iterable
from pathlib import Path
from statistics import median
from typing import Any

import numpy as np

from bench import memory, report
from bench.workloads import DATA

MODEL = "openai-community/gpt2"
FILES, DOCUMENTS = 20, 3000  # in each file
CORES = os.cpu_count() or 1

_batches: list[list[str]] = []  # the bare tokenizer's forked processes inherit these
_backend: list[Any] = []


def _tokenizer(kind: str = "transformers") -> Any:
    from transformers import AutoTokenizer

    tokenizer = AutoTokenizer.from_pretrained(MODEL, model_max_length=1 << 30)
    if kind == "gigatoken":
        import gigatoken

        return gigatoken.Tokenizer(tokenizer)
    if kind == "tiktoken":
        import tiktoken
        from transformers.convert_slow_tokenizer import bytes_to_unicode

        byte_of = {character: byte for byte, character in bytes_to_unicode().items()}
        end = {tokenizer.eos_token: tokenizer.eos_token_id}
        ranks = {bytes(map(byte_of.__getitem__, t)): i for t, i in tokenizer.get_vocab().items() if t not in end}
        pattern = r"'(?:[sdmt]|ll|ve|re)| ?\p{L}+| ?\p{N}+| ?[^\s\p{L}\p{N}]+|\s+(?!\S)|\s+"
        return tiktoken.Encoding("gpt2", pat_str=pattern, mergeable_ranks=ranks, special_tokens=end)
    return tokenizer


def _corpus() -> list[str]:
    """Words follow Zipf's law. The common ones are the vocabulary's own, and the rare ones take several tokens."""
    paths = [DATA / "corpus" / f"{i:02}.jsonl" for i in range(FILES)]
    if not paths[-1].exists():
        paths[0].parent.mkdir(parents=True, exist_ok=True)
        rng, tokenizer = np.random.default_rng(0), _tokenizer()
        pieces = [tokenizer.decode([i]) for i in range(256, 50_000)]
        starts = [piece for piece in pieces if piece[0] == " " and piece[1:].isalpha()]
        endings = [piece for piece in pieces if piece.isalpha()]
        rare = [starts[a] + endings[b] for a, b in rng.integers(0, [len(starts), len(endings)], (300_000, 2))]
        words = np.array([",", ".", *starts[:20], ".\n", *starts[20:], *rare], object)
        shares = np.cumsum(1 / np.arange(3, len(words) + 3))
        for path in paths:
            lengths = rng.lognormal(5.7, 0.8, DOCUMENTS).astype(int) + 1
            texts = ("".join(words[np.searchsorted(shares, rng.random(n) * shares[-1])]) for n in lengths)
            path.write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    return list(map(str, paths))


def _digest(rows: Iterable[Any]) -> str:
    digest = hashlib.sha256()
    for ids in rows:
        digest.update(np.asarray(ids, np.int64).tobytes())
    return digest.hexdigest()


def _ours(kind: str, folder: str, files: list[str]) -> dict[str, Any]:
    import flightsrv

    tokenizer = _tokenizer(kind)

    def timed(files: list[str], cache: str) -> tuple[float, flightsrv.Converter]:
        start = time.perf_counter()
        tokens = flightsrv.make_converter(files, cache=Path(folder, cache)).tokenize(tokenizer)
        return time.perf_counter() - start, tokens

    (first, tokens), (again, _) = timed(files, "whole"), timed(files, "whole")
    figures = {"first": first, "again": again, "ids": _digest(row["input_ids"] for row in tokens)}
    if kind == "transformers":
        timed(files[:-1], "grown")
        figures["grown"], grown = timed(files, "grown")
        assert grown.id == tokens.id
    return figures


def _datasets(kind: str, folder: str, files: list[str]) -> dict[str, Any]:
    import datasets

    datasets.disable_progress_bars()
    tokenizer, end = _tokenizer(), _tokenizer().eos_token_id
    if kind == "gigatoken":
        tokenizer = _tokenizer(kind).as_hf()

    def tokenize(batch: dict[str, list[str]]) -> dict[str, Any]:
        return {
            "input_ids": [[*ids, end] for ids in tokenizer(batch["text"], return_attention_mask=False)["input_ids"]]
        }

    # gigatoken's tokenizer has threads of its own, and cannot be pickled for datasets' processes.
    how = {"num_proc": CORES} if kind == "transformers" else {"new_fingerprint": kind}
    start = time.perf_counter()
    text = datasets.load_dataset("json", data_files=files, split="train", cache_dir=folder, num_proc=CORES)
    tokens = text.map(tokenize, batched=True, remove_columns="text", **how)
    return {"first": time.perf_counter() - start, "ids": _digest(tokens.with_format("numpy")["input_ids"])}


def _encode(index: int) -> int:
    return sum(len(encoding.ids) for encoding in _backend[0].encode_batch_fast(_batches[index]))


def _bare(_kind: str, _folder: str, files: list[str]) -> dict[str, Any]:
    """The texts are in memory already, and the ids are thrown away."""
    os.environ["TOKENIZERS_PARALLELISM"] = "false"
    texts = [json.loads(line)["text"] for file in files for line in Path(file).read_text().splitlines()]
    _batches.extend(texts[i : i + 1000] for i in range(0, len(texts), 1000))
    _backend.append(_tokenizer().backend_tokenizer)
    with multiprocessing.get_context("fork").Pool(CORES) as pool:
        start = time.perf_counter()
        pool.map(_encode, range(len(_batches)), 1)
        return {"first": time.perf_counter() - start}


def _peak(_kind: str, folder: str, files: list[str]) -> dict[str, Any]:
    """Returns the memory of the process that maps, which is this one."""
    import flightsrv

    data = flightsrv.make_converter(files, cache=folder)
    with memory.sampling(lambda: memory.allocated_mib(os.getpid()), 0.01) as samples:
        data.map(lambda batch: {"upper": [text.upper() for text in batch["text"]]}, workers=0)
    return {"peak": max(samples)}


CONTENDERS = {"flightsrv": _ours, "datasets": _datasets, "bare": _bare, "peak": _peak}


def _run(contender: str, kind: str, files: list[str]) -> dict[str, Any]:
    """Each run has a new process and an empty cache."""
    with tempfile.TemporaryDirectory(dir=DATA, ignore_cleanup_errors=True) as folder:
        command = [sys.executable, "-m", __name__, contender, kind, folder, *files]
        # Without cached bytecode, each worker would compile its libraries again.
        settings = {"HF_HUB_OFFLINE": "1", "HF_HUB_DISABLE_TELEMETRY": "1", "PYTHONDONTWRITEBYTECODE": ""}
        return dict(json.loads(subprocess.check_output(command, env=os.environ | settings).splitlines()[-1]))


def measure(rounds: int) -> None:
    _tokenizer()  # downloads it
    files, ids = _corpus(), set()
    megabytes = sum(map(os.path.getsize, files)) / 1e6
    print(f"{megabytes:.0f} MB of JSON Lines in {FILES} files to cached tokens of {MODEL}")
    runs = [("flightsrv", kind) for kind in ("transformers", "tiktoken", "gigatoken")]
    runs += [("datasets", "transformers"), ("datasets", "gigatoken"), ("bare", "transformers")]
    seconds: dict[tuple[str, ...], list[float]] = defaultdict(list)
    for _ in range(rounds):
        for run in runs:
            figures = _run(*run, files)
            ids |= {figures.pop("ids", None)} - {None}
            for name, value in figures.items():
                seconds[(*run, name)].append(value)
    assert len(ids) == 1, "the contenders gave different ids"

    rates = {run: [megabytes / took for took in seconds[(*run, "first")]] for run in runs}
    for run in runs:
        report.line(", ".join(run), report.spread(rates[run], "MB/s", 1))
    ours, theirs = rates[runs[0]], rates["datasets", "transformers"]
    report.ratio("against datasets", ours, theirs, 1.2)
    report.ratio("against the bare tokenizer", ours, rates["bare", "transformers"], 0.85)
    report.ratio("with tiktoken, against datasets", rates["flightsrv", "tiktoken"], theirs)
    report.ratio("with gigatoken, against datasets", rates["flightsrv", "gigatoken"], theirs, 10)
    report.ratio("with gigatoken on both sides", rates["flightsrv", "gigatoken"], rates["datasets", "gigatoken"])
    for label, name, target in [("the same call again", "again", 0.02), ("after a twentieth file", "grown", 0.1)]:
        share = median(seconds[(*runs[0], name)]) / median(seconds[(*runs[0], "first")])
        report.ratio_line(label, f"{share:.3f} of the first run  (target under {target})")
    tenth, whole = (_run("peak", "", some)["peak"] for some in (files[: FILES // 10], files))
    report.line("a map's peak memory, on a tenth and on all", f"{tenth:>11.0f} and {whole:.0f} MiB")


if __name__ == "__main__":
    print(json.dumps(CONTENDERS[sys.argv[1]](sys.argv[2], sys.argv[3], sys.argv[4:])))
