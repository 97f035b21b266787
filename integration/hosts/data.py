"""The datasets, and the three readers that each rank has of them."""

from dataclasses import dataclass
from pathlib import Path

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

IMAGES, IMAGE_BYTES = 4001, 32 << 10  # 125 MiB, which is more than a replica's --disk
# Each file becomes a block. These windows and blocks make enough lanes to spread the ranks over the replicas.
IMAGES_IN_A_FILE, IMAGE_WINDOW = 40, 30 << 20
TEXT_FILES, TEXT_WINDOW = 64, 48 << 10
PACKED_LENGTH = 64


@dataclass
class Dataset:
    rows: list[dict]
    blocks: list[tuple[int, int, int]]  # each one's first row, end and bytes


def readers(seed: int) -> dict[str, dict]:
    """Returns the options of each reader, with the names of its datasets and their weights."""
    return {
        "plain": {"weights": {"images": 1}, "options": {"seed": seed, "batch_size": 8, "shuffle_window": IMAGE_WINDOW}},
        "mix": {
            "weights": {"docs": 0.7, "notes": 0.3},
            "options": {
                "seed": seed + 1,
                "batch_size": 2,
                "shuffle_window": TEXT_WINDOW,
                "layout": {"tokens": "ragged"},
            },
        },
        "packed": {
            "weights": {"docs": 1},
            "options": {
                "seed": seed + 2,
                "batch_size": 1,
                "remainder": "exact",
                "shuffle_window": TEXT_WINDOW,
                "pack": {"column": "tokens", "length": PACKED_LENGTH},
                "layout": {"id": "ragged"},
            },
        },
    }


def write(folder: Path, seed: int) -> dict[str, list[dict]]:
    """Writes a folder of Parquet files for each dataset, and returns their rows. No two rows have the same id."""
    rng = np.random.default_rng(seed)
    pixels = rng.integers(256, size=(IMAGES, IMAGE_BYTES), dtype=np.uint8)
    rows = {"images": [{"id": i, "pixels": row} for i, row in enumerate(pixels)]}
    column = pa.FixedSizeListArray.from_arrays(pixels.ravel(), IMAGE_BYTES)
    _write_files(folder / "images", pa.table({"id": range(IMAGES), "pixels": column}), IMAGES_IN_A_FILE)
    for name, ids in ("docs", range(10_000, 10_601)), ("notes", range(20_000, 20_403)):
        lengths = rng.integers(1, PACKED_LENGTH + 1, len(ids))
        rows[name] = [
            {"id": i, "tokens": rng.integers(1, 50_000, n).tolist()} for i, n in zip(ids, lengths, strict=True)
        ]
        _write_files(folder / name, pa.Table.from_pylist(rows[name]), -(-len(ids) // TEXT_FILES))
    return rows


def _write_files(folder: Path, table: pa.Table, rows: int) -> None:
    folder.mkdir(parents=True)
    for first in range(0, len(table), rows):
        pq.write_table(table.slice(first, rows), folder / f"{first:05}.parquet", compression="none")


def blocks_of(manifest: dict) -> list[tuple[int, int, int]]:
    blocks, first = [], 0
    for block in (block for part in manifest["parts"] for block in part["blocks"]):
        blocks.append((first, first := first + block["rows"], block["bytes"]))
    return blocks
