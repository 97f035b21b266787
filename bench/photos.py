"""Makes JPEG files like ImageNet's from the two photographs that come with scikit-learn."""

import io
import shutil
from collections.abc import Iterator
from itertools import pairwise, product
from pathlib import Path

import numpy as np

WIDTH, HEIGHT = 500, 375
CLASSES, FILES_PER_CLASS = 768, 3
FILES = CLASSES * FILES_PER_CLASS
QUALITIES = range(93, 99)  # these give a mean of about 115 KB


def jpegs(rng: np.random.Generator, count: int) -> Iterator[bytes]:
    """Each is a mosaic of four crops. None is rescaled, so they keep the detail that makes a photo slow to decode."""
    # Imported here, because the peers' environments read the files but do not make them.
    from PIL import Image
    from sklearn.datasets import load_sample_images

    originals = [view for photo in load_sample_images().images for view in (photo, photo[:, ::-1])]
    mosaic = np.empty((HEIGHT, WIDTH, 3), np.uint8)
    for _ in range(count):
        cuts = ([0, int(rng.integers(side // 4, 3 * side // 4)), side] for side in (HEIGHT, WIDTH))
        for (top, bottom), (left, right) in product(*map(pairwise, cuts)):
            photo, height, width = originals[rng.integers(len(originals))], bottom - top, right - left
            y, x = rng.integers(photo.shape[0] - height), rng.integers(photo.shape[1] - width)
            mosaic[top:bottom, left:right] = photo[y : y + height, x : x + width]
        file = io.BytesIO()
        quality, subsampling = int(rng.choice(QUALITIES)), str(rng.choice(["4:2:0", "4:4:4"]))
        Image.fromarray(mosaic).save(file, "JPEG", quality=quality, subsampling=subsampling)
        yield file.getvalue()


def write_class_folders(root: Path) -> None:
    """Does nothing if they are there already."""
    if root.exists():
        return
    partial = root.with_suffix(".partial")
    shutil.rmtree(partial, ignore_errors=True)
    for number, file in enumerate(jpegs(np.random.default_rng(0), FILES)):
        folder = partial / f"class{number % CLASSES:04}"
        folder.mkdir(parents=True, exist_ok=True)
        (folder / f"photo{number:04}.jpg").write_bytes(file)
    partial.rename(root)


def labelled_files(root: Path) -> list[tuple[Path, int]]:
    return [(file, label) for label, folder in enumerate(sorted(root.iterdir())) for file in sorted(folder.iterdir())]
