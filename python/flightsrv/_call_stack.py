"""Tells from the call stack what a framework is doing. Each function is for a case that has no public hook.

The tests run each case on the real framework, so they fail if one renames what is looked for here.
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
    """Keras drops the batches that it builds a model from, before any callback runs. They may end a resumed epoch.

    It looks at all threads, since tf.data reads in its own.
    """
    names = ("_symbolic_build", "_maybe_symbolic_build", "get_tf_dataset")
    # A variable that held the frames would hold this one too, and keep the callers' objects alive.
    return "keras" in sys.modules and any(
        frame.f_code.co_name in names for stack in sys._current_frames().values() for frame in _frames("keras.", stack)
    )


def caller_counts_iterations() -> bool:
    """Keras and Fabric give a sampler their count of iterations, peeks included, as if it were the epoch."""
    return any(_frames(("keras.src.trainers.", "lightning.fabric.wrappers", "lightning_fabric.wrappers")))


def tensorflow_is_in(function: str) -> bool:
    """tf.distribute splits a dataset's batches among all workers, even if its sharding is turned off."""
    return any(frame.f_code.co_name == function for frame in _frames("tensorflow.python.distribute."))


def collator_of_batches() -> Any:
    """Returns the collate_fn of a DataLoader that is about to make batches of a dataset's batches, if there is one."""
    fetchers = (frame.f_locals for frame in _frames("torch.utils.data._utils.fetch"))
    return next((fetcher["collate_fn"] for fetcher in fetchers if fetcher.get("auto_collation")), None)


def loader_is_calling() -> bool:
    """A loader asks a map-style dataset for its length, perhaps through a dataset of the user's that wraps it."""
    return any(_frames(("torch.utils.data.", "torchdata.", "transformers.", "grain.")))


def caller_imports(package: str) -> bool:
    """Whether the nearest module outside this package does."""
    scopes = (frame.f_globals for frame in _frames(""))
    scope = next((s for s in scopes if str(s.get("__name__")).partition(".")[0] != __package__), {})
    modules = (value for value in list(scope.values()) if type(value) is ModuleType)
    return any(module.__name__.partition(".")[0] == package for module in modules)


def lightning_fit_loop() -> Any:
    return _self_in(_LIGHTNING_LOOPS, "epoch_loop")


def trainers_epoch() -> int | None:
    """Lightning and Transformers do not announce their epoch to a dataset that lies under another loader."""
    if loop := lightning_fit_loop():
        return int(loop.epoch_progress.current.processed)
    trainer = _self_in("transformers.trainer", "callback_handler")
    return None if trainer is None else int(trainer.state.epoch or 0)
