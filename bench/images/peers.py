"""The other image loaders, with the settings that are worth trying. Each imports its library when it is used."""

import io
import random
import warnings
from collections.abc import Callable, Iterator, Sequence
from functools import cache, partial
from pathlib import Path
from typing import Any

import numpy as np

from bench.images.contender import BATCH_SIZE, BATCHES, CORES, PHOTOS, SIDE, Contender, Copy, Loader, timed_copy
from bench.images.ours import SHRUNK_SIDE
from bench.photos import FILES, HEIGHT, WIDTH, labelled_files

# WebDataset deals whole shards to its workers. Small ones keep the workers even, and the batches full.
SHARD_SIZE = BATCH_SIZE
DALI_QUEUE = 2
AREA, ASPECT = (0.08, 1.0), (3 / 4, 4 / 3)  # RandomResizedCrop's defaults


@cache
def _augmentation() -> Any:
    from torchvision.transforms import v2

    warnings.filterwarnings("ignore", "The given buffer is not writable")
    return v2.Compose([v2.RandomResizedCrop(SIDE), v2.RandomHorizontalFlip()])


def decode(file: bytes) -> Any:
    """torchvision decodes as fast as OpenCV and simplejpeg. Its channels lie last in memory, and stack fastest so."""
    import torch
    from torchvision.io import decode_image

    augment = _augmentation()
    return augment(decode_image(torch.frombuffer(file, dtype=torch.uint8), mode="RGB")).permute(1, 2, 0)


def _workers(count: int) -> dict[str, Any]:
    _augmentation()  # the workers inherit the imports
    warnings.filterwarnings("ignore", "This DataLoader will create")  # more workers than cores are tried on purpose
    return {"num_workers": count, "persistent_workers": True, "multiprocessing_context": "fork"}


def open_image_folder(root: Path, workers: int) -> Loader:
    from torch.utils.data import DataLoader
    from torchvision.datasets import ImageFolder

    data = ImageFolder(root, loader=lambda path: decode(Path(path).read_bytes()))
    loader = DataLoader(data, BATCH_SIZE, shuffle=True, **_workers(workers))
    return lambda: loader


def prepare_hugging_face(folder: Path) -> tuple[Path, Copy]:
    """The files' bytes go into Arrow. Its `Image` feature would decode them with Pillow, which is slower."""
    import datasets

    def write(folder: Path) -> Path:
        rows = [{"image": file.read_bytes(), "label": label} for file, label in labelled_files(PHOTOS)]
        datasets.Dataset.from_list(rows).save_to_disk(folder)
        return folder

    datasets.disable_progress_bars()
    return timed_copy(write, folder)


def open_hugging_face(folder: Path, workers: int) -> Loader:
    import datasets
    from torch.utils.data import DataLoader

    data = datasets.load_from_disk(folder).with_transform(
        lambda rows: rows | {"image": list(map(decode, rows["image"]))}
    )
    loader = DataLoader(data, BATCH_SIZE, shuffle=True, **_workers(workers))
    return lambda: ((batch["image"], batch["label"]) for batch in loader)


def _mixed_files() -> list[tuple[Path, int]]:
    """Loaders that shuffle shards, and rows only nearby, need the classes mixed beforehand."""
    return random.Random(0).sample(labelled_files(PHOTOS), FILES)


def prepare_litdata(folder: Path) -> tuple[Path, Copy]:
    from litdata.streaming import Cache

    def write(folder: Path) -> Path:
        chunks = Cache(str(folder), chunk_bytes="64MB")
        for number, (file, label) in enumerate(_mixed_files()):
            chunks[number] = (file.read_bytes(), label)
        chunks.done()
        chunks.merge()
        return folder

    return timed_copy(write, folder)


def _decode_pair(row: Sequence[Any]) -> tuple[Any, int]:
    return decode(row[0]), int(row[1])


def open_litdata(folder: Path, workers: int) -> Loader:
    import litdata

    data = litdata.StreamingDataset(str(folder), shuffle=True, transform=_decode_pair)
    loader = litdata.StreamingDataLoader(data, batch_size=BATCH_SIZE, **_workers(workers))
    return lambda: loader


def prepare_webdataset(folder: Path) -> tuple[Path, Copy]:
    import webdataset

    def write(folder: Path) -> Path:
        with webdataset.ShardWriter(str(folder / "%03d.tar"), maxcount=SHARD_SIZE, verbose=0) as shards:
            for file, label in _mixed_files():
                shards.write({"__key__": file.stem, "jpg": file.read_bytes(), "cls": label})
        return folder

    return timed_copy(write, folder)


def open_webdataset(folder: Path, workers: int) -> Loader:
    import webdataset
    from torch.utils.data import DataLoader

    shards = sorted(map(str, folder.iterdir()))
    data = (
        webdataset.WebDataset(shards, shardshuffle=len(shards), empty_check=False).shuffle(1000).to_tuple("jpg", "cls")
    )
    loader = DataLoader(data.map(_decode_pair), BATCH_SIZE, **_workers(workers))
    return lambda: loader


def _ffmpeg_batch(files: list[Path]) -> Any:
    """FFmpeg crops and scales before it converts the colours."""
    import spdl.io
    import torch
    from torchvision.transforms import RandomResizedCrop

    frames = []
    for file in files:
        packets = spdl.io.demux_image(str(file))
        outline = torch.empty(0, packets.codec.height, packets.codec.width)
        top, left, height, width = RandomResizedCrop.get_params(outline, AREA, ASPECT)
        flip = "hflip," * random.getrandbits(1)
        filters = f"crop={width}:{height}:{left}:{top},{flip}scale={SIDE}:{SIDE}:flags=bilinear,format=rgb24"
        frames.append(spdl.io.decode_packets(packets, filter_desc=filters))
    return spdl.io.to_torch(spdl.io.convert_frames(frames))


def _torchvision_batch(files: list[Path]) -> Any:
    import torch

    return torch.stack([decode(file.read_bytes()) for file in files])


def open_spdl(root: Path, threads: int, decoder: str) -> Loader:
    import torch
    from spdl.pipeline import PipelineBuilder

    torch.set_num_threads(1)  # the pipeline's threads fill the cores
    rows, load = labelled_files(root), {"FFmpeg": _ffmpeg_batch, "torchvision": _torchvision_batch}[decoder]

    def make_batch(rows: list[tuple[Path, int]]) -> tuple[Any, Any]:
        return load([file for file, _ in rows]), torch.tensor([label for _, label in rows])

    def epoch() -> Iterator[Any]:
        stages = PipelineBuilder().add_source(random.sample(rows, len(rows))).aggregate(BATCH_SIZE)
        pipeline = stages.pipe(make_batch, concurrency=threads).add_sink().build(num_threads=threads)
        with pipeline.auto_stop():
            yield from pipeline

    return epoch


def _resize_crops(crops: Any) -> Any:
    import torch
    from torch.utils.dlpack import from_dlpack
    from torchvision.transforms.v2 import functional

    resized = (functional.resize(from_dlpack(crop).permute(2, 0, 1), [SIDE, SIDE]) for crop in crops)
    flipped = (functional.horizontal_flip(image) if random.getrandbits(1) else image for image in resized)
    return torch.stack([image.permute(1, 2, 0) for image in flipped])


def open_dali(root: Path, threads: int, torch_resizes: bool = False) -> Loader:
    """The decoder skips what lies outside the crop. On a CPU, DALI's resizing takes about as long as its decoding."""
    import torch
    from nvidia.dali import Pipeline, fn, types
    from torch.utils.dlpack import from_dlpack

    torch.set_num_threads(1)  # the pipeline's threads fill the cores
    pipeline = Pipeline(BATCH_SIZE, threads, device_id=None, prefetch_queue_depth=DALI_QUEUE)
    with pipeline:
        files, labels = fn.readers.file(file_root=str(root), shuffle_after_epoch=True, dont_use_mmap=True)
        images = fn.decoders.image_random_crop(files, device="cpu", random_area=AREA, random_aspect_ratio=ASPECT)
        if not torch_resizes:
            images = fn.resize_crop_mirror(
                images, size=(SIDE, SIDE), mirror=fn.random.coin_flip(), interp_type=types.INTERP_LINEAR, antialias=True
            )
        pipeline.set_outputs(images, labels)
    pipeline.build()
    pipeline.schedule_run()  # the first call fills the queue
    queued = DALI_QUEUE

    # DALI's own iterator would start on the next epoch while another loader is being timed.
    def epoch() -> Iterator[Any]:
        nonlocal queued
        for remaining in range(BATCHES, 0, -1):
            while queued < min(DALI_QUEUE, remaining):
                pipeline.schedule_run()
                queued += 1
            images, labels = pipeline.share_outputs()
            batch = _resize_crops(images) if torch_resizes else from_dlpack(images.as_tensor())
            yield batch, from_dlpack(labels.as_tensor())
            pipeline.release_outputs()
            queued -= 1

    return epoch


def prepare_ffcv(folder: Path, shrink_to: str | None = None) -> tuple[Path, Copy]:
    from ffcv.fields import IntField, RGBImageField
    from ffcv.fields.rgb_image import IMAGE_MODES
    from ffcv.writer import DatasetWriter
    from PIL import Image

    class OriginalFile(RGBImageField):  # type: ignore[misc]
        """FFCV's own field would encode each image again, and so give it other files than the rest."""

        def encode(self, destination: Any, file: bytes, malloc: Callable[[int], Any]) -> None:
            destination["mode"] = IMAGE_MODES["jpg"]
            destination["width"], destination["height"] = Image.open(io.BytesIO(file)).size
            destination["data_ptr"], storage = malloc(len(file))
            storage[:] = np.frombuffer(file, np.uint8)

    class Rows:
        files = labelled_files(PHOTOS)

        def __len__(self) -> int:
            return len(self.files)

        def __getitem__(self, number: int) -> tuple[Any, int]:
            file, label = self.files[number]
            return Image.open(file) if shrink_to else file.read_bytes(), label

    def write(folder: Path) -> Path:
        longer_side = SHRUNK_SIDE * WIDTH / HEIGHT
        field = RGBImageField(shrink_to, longer_side) if shrink_to else OriginalFile()
        path = folder / "photos.beton"
        DatasetWriter(str(path), {"image": field, "label": IntField()}, num_workers=CORES).from_indexed_dataset(Rows())
        return path

    return timed_copy(write, folder)


def open_ffcv(path: Path, threads: int) -> Loader:
    from ffcv import fields, loader, transforms
    from ffcv.fields.decoders import IntDecoder, RandomResizedCropRGBImageDecoder

    image = [RandomResizedCropRGBImageDecoder((SIDE, SIDE)), transforms.RandomHorizontalFlip(), transforms.ToTensor()]
    batches = loader.Loader(
        str(path),
        BATCH_SIZE,
        num_workers=threads,
        order=loader.OrderOption.RANDOM,
        pipelines={"image": image, "label": [IntDecoder(), transforms.ToTensor()]},
        custom_fields={"image": fields.RGBImageField},
    )
    return lambda: batches


WORKERS = [{"workers": count} for count in (CORES, 2 * CORES)]
THREADS = [{"threads": count} for count in (CORES, 2 * CORES)]
SPDL_SETTINGS = [{**threads, "decoder": decoder} for decoder in ("FFmpeg", "torchvision") for threads in THREADS]
FFCV_SETTINGS = THREADS[:1]  # Numba allows no more threads than cores

PEERS = [
    Contender("ImageFolder", "torchvision", open_image_folder, WORKERS),
    Contender("Hugging Face", "datasets", open_hugging_face, WORKERS, prepare_hugging_face),
    Contender("LitData", "litdata", open_litdata, WORKERS, prepare_litdata),
    Contender("WebDataset", "webdataset", open_webdataset, WORKERS, prepare_webdataset),
    Contender("SPDL", "spdl", open_spdl, SPDL_SETTINGS),
    Contender("DALI", "nvidia-dali-cuda130", open_dali, THREADS),
    Contender("DALI, resized by PyTorch", "nvidia-dali-cuda130", partial(open_dali, torch_resizes=True), THREADS),
    Contender("FFCV", "ffcv", open_ffcv, FFCV_SETTINGS, prepare_ffcv),
    Contender(
        "FFCV, shrunk JPEGs", "ffcv", open_ffcv, FFCV_SETTINGS, partial(prepare_ffcv, shrink_to="jpg"), same_files=False
    ),
    Contender(
        "FFCV, shrunk raw", "ffcv", open_ffcv, FFCV_SETTINGS, partial(prepare_ffcv, shrink_to="raw"), same_files=False
    ),
]
