"""Makes the readers of a dataset or a mix."""

import importlib.util
from typing import TYPE_CHECKING

from .._arrays import Target
from .._client import JSON, Server
from .._errors import InputError
from .._frameworks.numpy import Reader
from .._read import Feed, History, ReferenceDataset
from .._read.options import Options, TFOptions, TorchOptions, loader_options, with_keywords
from .._read.position import SharedCursor

if TYPE_CHECKING:
    from .._frameworks.tensorflow import TFDataset
    from .._frameworks.torch.dataset import TorchDataset
    from .._frameworks.torch.loader import TorchLoader


class ReaderFactory:
    """The make_… methods, which a dataset and a mix share."""

    _server: Server
    _description: JSON
    _history: History
    _like: ReferenceDataset | None = None  # the default like= of its readers

    def _feed(self, options: Options, target: Target) -> Feed:
        return Feed(self._server, self._description, options, target)

    def _open_feed(self, options: Options, target: Target) -> Feed:
        if options.like is None:
            options.like = self._like
        feed = self._feed(options, target)
        feed.open(self._history, options.like)
        return feed

    @with_keywords(Options)
    def make_reader(self, options: Options) -> Reader:
        """Returns batches as dicts of NumPy arrays, which JAX takes too."""
        return Reader(self._open_feed(options, Target()))

    @with_keywords(TorchOptions)
    def make_torch_dataloader(self, options: TorchOptions) -> "TorchLoader":
        """Returns a DataLoader of batches as dicts of tensors. It takes DataLoader's options for workers too."""
        dataset = self._torch_dataset(options)
        from .._frameworks.torch.loader import TorchLoader

        return TorchLoader(dataset, **loader_options(options))

    @with_keywords(Options)
    def make_torch_dataset(self, options: Options) -> "TorchDataset":
        """Returns an IterableDataset of whole batches, for a loader of your own with `batch_size=None`."""
        return self._torch_dataset(options)

    def _torch_dataset(self, options: Options) -> "TorchDataset":
        require("torch")
        if options.jagged:
            require("torchrec")
        from .._frameworks.torch.dataset import TorchDataset
        from .._frameworks.torch.tensors import TARGET

        feed = self._open_feed(options, TARGET)
        feed.start_at(feed.cursor.first, SharedCursor)
        return TorchDataset(feed)

    @with_keywords(TFOptions)
    def make_tf_dataset(self, options: TFOptions) -> "TFDataset":
        """Returns a tf.data.Dataset of batches, with known shapes and cardinality."""
        if options.jagged:
            raise InputError('TensorFlow has no type for jagged=; give those columns the layout "ragged"')
        require("tensorflow")
        from .._frameworks.tensorflow import TARGET, TFDataset, check_for_keras

        check_for_keras(options)
        return TFDataset(self._open_feed(options, TARGET), options.output_signature)


def require(framework: str) -> None:
    if importlib.util.find_spec(framework) is None:
        raise ModuleNotFoundError(f"this needs the package {framework}; install it, or use make_reader", name=framework)
