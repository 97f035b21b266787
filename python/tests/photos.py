"""Pictures for the tests of decoding."""

import functools
import io

import numpy as np
import PIL.Image
from sklearn.datasets import load_sample_images

ORIENTATION = 0x0112
# What makes an upright picture into the one that is stored with each EXIF orientation.
_TO_STORED = {2: 0, 3: 3, 4: 1, 5: 5, 6: 2, 7: 6, 8: 4}


@functools.cache
def photo(width=500, height=375, which=0):
    """A real photograph, at its own detail if it is large enough."""
    whole = PIL.Image.fromarray(load_sample_images().images[which])
    if width <= whole.width and height <= whole.height:
        return whole.crop((whole.width - width, whole.height - height, whole.width, whole.height))
    tiles = np.tile(np.asarray(whole), (height // whole.height + 1, width // whole.width + 1, 1))
    return PIL.Image.fromarray(tiles[:height, :width])


def encoded(image, format="PNG", orientation=None, **options):
    """With an orientation, `image` is the upright picture."""
    image = PIL.Image.fromarray(image) if isinstance(image, np.ndarray) else image
    if orientation:
        image, options["exif"] = stored(image, orientation), PIL.Image.Exif()
        options["exif"][ORIENTATION] = orientation
    file = io.BytesIO()
    image.save(file, format, **options)
    return file.getvalue()


def stored(image, orientation):
    return image.transpose(_TO_STORED[orientation]) if orientation in _TO_STORED else image


def opened(file):
    return PIL.Image.open(io.BytesIO(file))


def difference(a, b):
    a, b = np.asarray(a), np.asarray(b)
    assert a.shape == b.shape
    return np.abs(a.astype(float) - b)


def bounds(is_set):
    """Returns the xyxy box around the true pixels."""
    ys, xs = np.nonzero(is_set)
    return [xs.min(), ys.min(), xs.max() + 1, ys.max() + 1]


def one_batch(data, **options):
    (batch,) = data.make_reader(batch_size=len(data), shuffle=False, **options)
    return batch
