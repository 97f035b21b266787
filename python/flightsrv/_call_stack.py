"""Finds out from the call stack what a framework is doing, where it has no public hook for that.

The tests run each function under the real framework, so they fail if it renames something.
"""

import inspect
import sys
from collections.abc import Iterator
from types import FrameType, ModuleType
from typing import Any

_LIGHTNING_LOOPS = ("lightning.pytorch.loops.fit_loop", "pytorch_lightning.loops.fit_loop")


def _frames(modules: str | tuple[str, ...], frame: FrameType | None = None) -> Iterator[FrameType]:
    frame = frame or inspect.currentframe()
    while frame:
        if str(frame.f_globals.get("__name__")).startswith(modules):
            yield frame
        frame = frame.f_back


def _self_in(modules: str | tuple[str, ...], attribute: str) -> Any:
    callers = (frame.f_locals.get("self") for frame in _frames(modules))
    return next((caller for caller in callers if hasattr(caller, attribute)), None)


def keras_is_building() -> bool:
    """Returns whether Keras is reading batches only to build its model, which it does before any callback runs.

    It searches all threads, because tf.data reads in its own.
    """
    names = ("_symbolic_build", "_maybe_symbolic_build", "get_tf_dataset")
    # Do not store the frames in a variable: that makes a cycle, which keeps the callers' objects alive.
    return "keras" in sys.modules and any(
        frame.f_code.co_name in names for stack in sys._current_frames().values() for frame in _frames("keras.", stack)
    )


def caller_counts_iterations() -> bool:
    """Returns whether Keras or Fabric is calling. Their "epoch" counts all iterations, including peeks."""
    return any(_frames(("keras.src.trainers.", "lightning.fabric.wrappers", "lightning_fabric.wrappers")))


def tf_distribute_is_in(function: str) -> bool:
    return any(frame.f_code.co_name == function for frame in _frames("tensorflow.python.distribute."))


def collator_of_loader(*, has_batch_size: bool) -> Any:
    """Returns the collate_fn of the calling DataLoader, if that loader is of the given kind."""
    fetchers = (frame.f_locals for frame in _frames("torch.utils.data._utils.fetch"))
    return next(
        (fetcher["collate_fn"] for fetcher in fetchers if fetcher.get("auto_collation") is has_batch_size), None
    )


def loader_is_calling() -> bool:
    """Returns whether a data loader is calling, directly or through a user's wrapper."""
    return any(_frames(("torch.utils.data.", "torchdata.", "transformers.", "grain.")))


def caller_imports(package: str) -> bool:
    """Returns whether the nearest calling module outside flightsrv imports the package."""
    scopes = (frame.f_globals for frame in _frames(""))
    scope = next((s for s in scopes if str(s.get("__name__")).partition(".")[0] != __package__), {})
    modules = (value for value in list(scope.values()) if type(value) is ModuleType)
    return any(module.__name__.partition(".")[0] == package for module in modules)


def lightning_fit_loop() -> Any:
    return _self_in(_LIGHTNING_LOOPS, "epoch_loop")


def trainers_epoch() -> int | None:
    """Returns the epoch of the calling Lightning or Transformers trainer, which does not pass it to a dataset."""
    if loop := lightning_fit_loop():
        return int(loop.epoch_progress.current.processed)
    trainer = _self_in("transformers.trainer", "callback_handler")
    return None if trainer is None else int(trainer.state.epoch or 0)
