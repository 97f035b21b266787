"""LitData, on uncompressed chunks of the 64 MB that it recommends. It shuffles chunks, and within a chunk.

Its TokensLoader is left out: it cuts the stored tokens into fixed blocks, and does not give whole sequences.
"""

import os
from pathlib import Path

from bench.contenders import records
from bench.contenders.contender import Contender, Format, Loader, Setting
from bench.workloads import Workload


def write(workload: Workload, folder: Path) -> None:
    """Uses the writer that `optimize` runs in each of its workers."""
    from litdata.streaming.cache import Cache

    cache = Cache(str(folder), chunk_bytes="64MB")
    for number, record in enumerate(records.encode(workload)):
        cache[number] = record
    cache.done()
    cache.merge()


def open_dataset(setting: Setting) -> Loader:
    """One worker thread is faster than several, than processes, and than none.

    By default it keeps runs of 256 stored rows together. Shuffling whole chunks makes it 2 to 13 times slower.
    """
    from litdata import StreamingDataLoader, StreamingDataset
    from litdata.streaming import downloader

    downloader._OBSTORE_CLIENT_OPTIONS["allow_http"] = True  # our store has no TLS, and LitData has no option for that
    os.environ |= {"GLOBAL_RANK": str(setting.rank), "WORLD_SIZE": str(setting.ranks)}
    cache = str(setting.scratch / "chunks") if setting.url else None
    data = StreamingDataset(setting.url or str(setting.folder), cache, shuffle=True)
    loader = StreamingDataLoader(
        data,
        batch_size=setting.workload.batch_size,
        num_workers=1,
        collate_fn=records.Decoder(setting.workload),
        backend="thread",
    )
    return lambda *_: loader


CONTENDER = Contender(
    "litdata",
    "LitData",
    "litdata",
    Format("litdata", write, "litdata"),
    open_dataset,
    shuffles_all=False,
    reads_s3=True,
)
