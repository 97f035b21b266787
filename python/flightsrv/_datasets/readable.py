"""What a dataset and a mix of datasets both do: make readers."""

import importlib.util
from typing import TYPE_CHECKING

from .._arrays.column import Target
from .._client.calls import JSON
from .._client.server import Server
from .._frameworks.numpy import Reader
from .._read.classes.consistency import History
from .._read.classes.like import Dataset
from .._read.feed import Feed
from .._read.options import Options, TFOptions, TorchOptions, loader_options, takes
from .._read.position.cursor import Cursor

if TYPE_CHECKING:
    from .._frameworks.tensorflow import TFDataset
    from .._frameworks.torch.dataset import TorchDataset
    from .._frameworks.torch.loader import TorchLoader


class Readable:
    _server: Server
    _description: JSON
    _history: History
    _like: Dataset | None = None  # its readers' default like=

    def _feed(self, options: Options, target: Target, cursor: type[Cursor] = Cursor) -> Feed:
        return Feed(self._server, self._description, options, target, cursor)

    def _open_feed(self, options: Options, target: Target, cursor: type[Cursor] = Cursor) -> Feed:
        if options.like is None:
            options.like = self._like
        feed = self._feed(options, target, cursor)
        feed.open(self._history, options.like)
        return feed

    @takes(Options)
    def make_reader(self, options: Options) -> Reader:
        """Returns batches as dicts of NumPy arrays, which JAX takes too."""
        return Reader(self._open_feed(options, Target()))

    @takes(TorchOptions)
    def make_torch_dataloader(self, options: TorchOptions) -> "TorchLoader":
        """Returns a DataLoader of batches as dicts of tensors. It takes DataLoader's options for workers too."""
        dataset = self._torch_dataset(options)
        from .._frameworks.torch.loader import TorchLoader

        return TorchLoader(dataset, **loader_options(options))

    @takes(Options)
    def make_torch_dataset(self, options: Options) -> "TorchDataset":
        """Returns an IterableDataset of whole batches, for a loader of your own with `batch_size=None`."""
        return self._torch_dataset(options)

    def _torch_dataset(self, options: Options) -> "TorchDataset":
        require("torch")
        from .._frameworks.torch.dataset import TorchDataset
        from .._frameworks.torch.tensors import TARGET
        from .._read.position.workers import SharedCursor

        return TorchDataset(self._open_feed(options, TARGET, SharedCursor))

    @takes(TFOptions)
    def make_tf_dataset(self, options: TFOptions) -> "TFDataset":
        """Returns a tf.data.Dataset of batches, with known shapes and cardinality."""
        require("tensorflow")
        from .._frameworks.tensorflow import TARGET, TFDataset, fit_keras_distribution

        fit_keras_distribution(options)
        return TFDataset(self._open_feed(options, TARGET), options.output_signature)


def require(framework: str) -> None:
    if importlib.util.find_spec(framework) is None:
        raise ModuleNotFoundError(f"this needs the package {framework}; install it, or use make_reader", name=framework)
