"""Transformers' Trainer on a flightsrv loader, with its order, packing, mixing and resume on any number of ranks.

trainer = flightsrv.hf.Trainer(model, args, train_dataset=data.make_torch_dataloader(batch_size=8))
"""

import functools
import inspect
import math
import os
from collections import defaultdict
from typing import TYPE_CHECKING, Any

import torch
import transformers
from accelerate.utils import find_batch_size, recursively_apply

from .._arrays import VALID
from .._datasets import Mixture
from .._errors import InputError
from .._frameworks.torch import accelerate
from .._frameworks.torch.dataset import TorchDataset
from .._frameworks.torch.loader import TorchLoader
from .._read import left_padded
from .._read.causal_lm import IGNORED_LABEL, CausalLM
from .._read.position import Position
from . import _pairs, _trl
from ._checkpoints import last_checkpoint, read_state
from ._inputs import FormattedInputs, ModelInputs
from ._packing import check_packing, unwrapped

__all__ = ["Trainer", "TrainerMixin", "check_packing", "last_checkpoint"]

_KEY = "flightsrv"  # in the TrainerState's stateful_callbacks, and so in trainer_state.json

if TYPE_CHECKING:
    _Base: Any = transformers.Trainer
else:
    _Base = object


class TrainerMixin(_Base):  # type: ignore[misc]
    """Lets a subclass of `transformers.Trainer` take flightsrv loaders as its datasets. Other datasets work as before.

    class MyTrainer(flightsrv.hf.TrainerMixin, trl.SFTTrainer): ...
    """

    # These belong to the base classes.
    model_wrapped: Any
    _tr_loss: torch.Tensor  # this rank's sum since the last log
    _metrics: Any  # TRL's, for each batch since the last log

    def __init__(self, *args: Any, **options: Any) -> None:
        bound = inspect.signature(super().__init__).bind_partial(*args, **options)
        given = bound.arguments | bound.kwargs
        if isinstance(given.get("train_dataset"), Mixture):
            raise InputError("a mix has no rows by index; pass train_dataset=mix.make_torch_dataloader(…)")
        self._collator_is_given = given.get("data_collator") is not None
        self._saved: dict[str, Any] | None = None  # in the checkpoint that training resumes from
        self._training: _TrainingLoader | None = None
        self._loss_and_weight = torch.zeros(2, dtype=torch.float64)
        self._weighs_targets = False  # in the running evaluation
        self._takes_pairs = _trl.derives_from(type(self), "DPOTrainer")
        placeholders = _trl.Placeholders(type(self), given.get("args"))
        options = {name: placeholders.wrap(value) for name, value in options.items()}
        super().__init__(*map(placeholders.wrap, args), **options)
        self.train_dataset: Any = placeholders.unwrap(self.train_dataset)
        self.eval_dataset: Any = placeholders.unwrap(self.eval_dataset)
        self.add_callback(_SaveState())

    def _prepare_dataset(self, dataset: Any, processing_class: Any, args: Any, *others: Any, **options: Any) -> Any:
        """Skips TRL's tokenizing for our datasets, because it would make a `datasets.Dataset`."""
        if not _trl.is_ours(dataset):
            return super()._prepare_dataset(dataset, processing_class, args, *others, **options)
        return _trl.prepare_pairs(dataset, args) if self._takes_pairs else dataset

    def _precompute_ref_logps(self, dataset: Any, *args: Any, **options: Any) -> Any:
        if _trl.is_ours(dataset):
            raise InputError(
                "TRL cannot add the reference model's scores to a flightsrv dataset; leave out precompute_ref_log_probs"
            )
        return super()._precompute_ref_logps(dataset, *args, **options)

    def _model_inputs(self, loader: TorchLoader) -> ModelInputs | FormattedInputs | _pairs.PairInputs:
        """Uses a collator that the Trainer chose itself only if the loader neither transforms nor packs."""
        feed = loader._feed
        self._set_signature_columns_if_needed()
        if self._takes_pairs:
            kept = frozenset(self._signature_columns) if self.args.remove_unused_columns else None
            return _pairs.inputs_of(feed, self.data_collator, kept, self.args.world_size)
        if feed.pipeline.format:
            return self._formatted_inputs(feed.pipeline.format)
        is_packed = "pack" in feed.epochs.request
        if is_packed and not loader._has_function and "attention_mask" in feed.pipeline.incoming:
            raise InputError(
                "the dataset's attention_mask would let packed sequences attend to each other; "
                'pass batch_format="causal_lm", or leave it out of columns='
            )
        is_shaped = loader._has_function or is_packed
        is_default = self.data_collator is transformers.default_data_collator
        collates = not is_default and (self._collator_is_given or not is_shaped)
        accepted = set(self._signature_columns)
        if not collates:
            accepted |= {"labels", "attention_mask", "position_ids", *inspect.signature(self.model.forward).parameters}
        kept = frozenset(accepted) if self.args.remove_unused_columns else None
        generates = getattr(self.model, "can_generate", bool)()
        is_causal = generates and not getattr(self.model.config, "is_encoder_decoder", False)
        left = left_padded(feed.epochs.request)
        if is_causal and "input_ids" in left and not (collates or loader._has_function):
            raise InputError(
                'rows that are padded on the left need position_ids and other labels; pass batch_format="causal_lm"'
            )
        check = functools.cache(self._check_packing)
        return ModelInputs(self.data_collator if collates else None, kept, is_causal, left, check)

    def _formatted_inputs(self, batch_format: CausalLM) -> FormattedInputs:
        if self._collator_is_given:
            raise InputError("the loader's batch_format= gives the model's arguments already; leave out data_collator=")
        if batch_format.joins_documents:
            self._check_packing()
        parameters = inspect.signature(unwrapped(self.model).forward).parameters
        takes_any = any(parameter.kind is parameter.VAR_KEYWORD for parameter in parameters.values())
        accepted = None if takes_any else frozenset({*parameters, "labels"})
        # If each rank divides by its own targets, one that has only repeats would divide by zero.
        return FormattedInputs(accepted, ignores_repeats=self.args.average_tokens_across_devices)

    def _check_packing(self) -> None:
        if self.args.n_gpu > 1:
            raise InputError(
                "one process would split each batch among several GPUs, which breaks the bounds of its documents; "
                "start a process for each GPU with torchrun"
            )
        check_packing(self.model)

    # Training

    def train(self, resume_from_checkpoint: Any = None, *args: Any, **options: Any) -> Any:
        folder, self._saved = resume_from_checkpoint, None
        if folder is True and (folder := last_checkpoint(self.args.output_dir)) is None:
            raise InputError(
                f"{self.args.output_dir} has no whole checkpoint; to resume only if there is one, "
                "pass resume_from_checkpoint=flightsrv.hf.last_checkpoint(args.output_dir)"
            )
        state = read_state(folder) if isinstance(folder, str | os.PathLike) else None
        if state and (saved := (state.get("stateful_callbacks") or {}).get(_KEY)) and not self.args.ignore_data_skip:
            self._saved = saved | {"global_step": state["global_step"]}
        self._undo_preparation_for_evaluation()
        return super().train(folder, *args, **options)

    def _undo_preparation_for_evaluation(self) -> None:
        """Lets Accelerate wrap the model in DistributedDataParallel, without which the ranks train apart.

        An evaluation before training prepares the model without that, and Accelerate prepares no model twice.
        """
        if not self.accelerator.distributed_type.value.startswith("MULTI_"):  # DeepSpeed and FSDP wrap it to evaluate
            return
        is_wrapped = any(isinstance(m, torch.nn.parallel.DistributedDataParallel) for m in self.model_wrapped.modules())
        if not is_wrapped and getattr(self.model_wrapped, "_is_accelerate_prepared", False):
            self.model_wrapped._is_accelerate_prepared = False
            self.model_wrapped = self.accelerator.unwrap_model(self.model, keep_fp32_wrapper=False)

    def _finalize_training(self, *args: Any, **options: Any) -> Any:
        """Averages the loss since the last log over the ranks. The stock Trainer reports each rank's own part."""
        self._tr_loss = self.accelerator.reduce(self._tr_loss, "mean")
        return super()._finalize_training(*args, **options)

    def get_train_dataloader(self) -> Any:
        if (given := _as_loader(self.train_dataset)) is None:
            return super().get_train_dataloader()
        feed, inputs = given._feed, self._model_inputs(given)
        if self._takes_pairs:
            _pairs.check_training(feed, self.args.world_size)
        if feed.epochs.request["remainder"] == "mask" and isinstance(inputs, ModelInputs) and not inputs.accepts(VALID):
            raise InputError(
                f'the model does not take {VALID}, so it would train on the filler of remainder="mask"; '
                "leave remainder= out, or apply the mask yourself and set remove_unused_columns=False"
            )
        if "batch_size" in feed.defaults:
            feed.epochs = feed.epochs.with_keys(batch_size=self._train_batch_size)
        earlier = self._training
        first = earlier._first if earlier and earlier._feed is feed else feed.cursor.next_start
        loader = _TrainingLoader(TorchDataset(feed), **given._options())
        loader._prepare(inputs)
        loader._first, self._training = first, loader
        if self._saved:
            loader.load_state_dict(self._saved["loader"])
            loader._first = Position(first.dataset, self._saved["first_epoch"])
        else:
            feed.cursor.move(first)
        return self.accelerator.prepare(loader)

    def _completed(self, loader: "_TrainingLoader") -> tuple[int, int]:
        """Returns the Trainer's epochs and updates before the loader's position, on this run's number of ranks."""
        epochs, start = loader._feed.epochs, loader._feed.cursor.next_start
        assert epochs.num_epochs is not None
        batches = max(len(loader) - (epochs.count(start) or 0), 0)
        iterations = (start.first_epoch - loader._first.epoch) // epochs.num_epochs
        return iterations, batches // self.args.gradient_accumulation_steps

    def _training_loader(self) -> "_TrainingLoader | None":
        """Returns None if `train_dataset` is not ours. The user may have replaced it since the last run."""
        return self._training if isinstance(self.train_dataset, TorchDataset | TorchLoader) else None

    def _resumed_loader(self) -> "_TrainingLoader | None":
        loader = self._training_loader()
        return loader if self._saved and loader and loader._feed.epochs.num_epochs else None

    def set_initial_training_values(self, args: Any, *others: Any, **options: Any) -> Any:
        """Counts the remaining steps from the rows, because the checkpoint's steps may have had another size."""
        values = list(super().set_initial_training_values(args, *others, **options))
        if self._saved and (loader := self._resumed_loader()) is not None:
            (epochs, updates), per_epoch, step = self._completed(loader), values[1], self._saved["global_step"]
            if args.max_steps > 0:
                values[0] = epochs + math.ceil((updates + max(args.max_steps - step, 0)) / per_epoch) + 1
            else:
                left = loader._feed.epochs.count(loader._feed.cursor.next_start) or 0
                in_epoch = math.ceil(left / args.gradient_accumulation_steps)
                values[-1] = step + max(values[-1] - (epochs + 1) * per_epoch + in_epoch, 0)
        return tuple(values)

    def _init_training_state(self, *args: Any, **options: Any) -> tuple[int, int]:
        epochs, batches = super()._init_training_state(*args, **options)
        if (loader := self._resumed_loader()) is not None:
            epochs, updates = self._completed(loader)
            batches = updates * self.args.gradient_accumulation_steps
        return epochs, batches

    def num_examples(self, dataloader: Any) -> int:
        if not isinstance(dataloader, TorchLoader):
            return int(super().num_examples(dataloader))
        return dataloader.total_dataset_length

    def get_total_train_batch_size(self, args: Any) -> int:
        if (loader := self._training_loader()) is None or not (rows := loader.total_batch_size):
            return int(super().get_total_train_batch_size(args))
        return int(rows * args.gradient_accumulation_steps)

    # Evaluation

    def get_eval_dataloader(self, eval_dataset: Any = None) -> Any:
        dataset = self.eval_dataset[eval_dataset] if isinstance(eval_dataset, str) else eval_dataset
        loader = _as_loader(self.eval_dataset if dataset is None else dataset)
        return super().get_eval_dataloader(eval_dataset) if loader is None else self._for_evaluation(loader)

    def get_test_dataloader(self, test_dataset: Any) -> Any:
        loader = _as_loader(test_dataset)
        return super().get_test_dataloader(test_dataset) if loader is None else self._for_evaluation(loader)

    def _for_evaluation(self, given: TorchLoader) -> TorchLoader:
        """Returns a separate loader, which gives the same rows each time, by default in stored order."""
        feed = given._feed
        if feed.epochs.num_epochs != 1:
            raise InputError("a Trainer evaluates one epoch; make that loader without num_epochs=")
        defaults = {"shuffle": False, "batch_size": self.args.eval_batch_size}
        keys = {key: defaults[key] for key in feed.defaults}
        if feed.epochs.request["remainder"] in ("exact", "repeat"):  # "spread" scores each row exactly once
            keys["remainder"] = "spread"
        options = given._options()
        options["persistent_workers"] = False  # each evaluation makes a new loader
        loader = TorchLoader(TorchDataset(feed.with_keys(**keys)), **options)
        loader._prepare(self._model_inputs(given))
        return loader

    def evaluation_loop(self, dataloader: Any, description: str, *args: Any, **options: Any) -> Any:
        """Weights each batch's loss by its rows or targets. The stock Trainer assumes that all batches have as many."""
        if not isinstance(dataloader, TorchLoader):
            return super().evaluation_loop(dataloader, description, *args, **options)
        bound = inspect.signature(super().evaluation_loop).bind(dataloader, description, *args, **options)
        feed, only_loss = dataloader._feed, bound.arguments.get("prediction_loss_only")
        only_loss = self.args.prediction_loss_only if only_loss is None else only_loss
        if "max_tokens" in feed.epochs.request and feed.sharding.shards > 1 and not only_loss:
            raise InputError(
                "the Trainer gathers predictions from batches of one size, and max_tokens= gives others; "
                "make the loader for evaluation with batch_size="
            )
        self._loss_and_weight.zero_()
        self._weighs_targets = feed.pipeline.format is not None
        try:
            output = super().evaluation_loop(dataloader, description, *args, **options)
        finally:
            self._weighs_targets = False
        loss, weight = self.accelerator.reduce(self._loss_and_weight.float().to(self.args.device), "sum").tolist()
        if weight:
            output.metrics[f"{bound.arguments.get('metric_key_prefix', 'eval')}_loss"] = loss / weight
        return output._replace(num_samples=self.num_examples(dataloader))

    def prediction_step(self, model: Any, inputs: Any, *args: Any, **options: Any) -> Any:
        """Keeps filler out of the loss. The outputs keep their size, and the gather cuts the filler off."""
        state = accelerate.active_loader()
        if not hasattr(state, "genuine_rows"):
            return super().prediction_step(model, inputs, *args, **options)
        if self._takes_pairs:
            return self._pairs_step(model, inputs, state.genuine_rows, *args, **options)
        rows = find_batch_size(inputs)
        genuine = rows if state.genuine_rows is None else min(state.genuine_rows, rows)
        if self._weighs_targets:
            return self._language_model_step(model, inputs, genuine, *args, **options)
        if 0 < genuine < rows:
            inputs = {name: value[:genuine] if _has_rows(value, rows) else value for name, value in inputs.items()}
        loss, *outputs = super().prediction_step(model, inputs, *args, **options)
        if loss is not None and genuine and math.isfinite(mean := float(loss)):
            self._loss_and_weight += torch.tensor([mean * genuine, genuine])
        if 0 < genuine < rows:
            outputs = recursively_apply(lambda t: t[torch.arange(rows, device=t.device) % len(t)], outputs)
        return loss, *outputs

    def _language_model_step(self, model: Any, inputs: Any, genuine: int, *args: Any, **options: Any) -> Any:
        """Counts each target once, so that the loss does not depend on how the documents are batched."""
        inputs["labels"][genuine:] = IGNORED_LABEL
        targets = int(inputs["labels"].ne(IGNORED_LABEL).sum())
        loss, *outputs = super().prediction_step(model, inputs, *args, **options)
        if loss is not None and targets:
            self._loss_and_weight += torch.tensor([float(loss) * targets, targets])
        return loss, *outputs

    def _pairs_step(self, model: Any, inputs: Any, genuine: int | None, *args: Any, **options: Any) -> Any:
        """Counts each pair once. TRL gathers batches of one size, so one with filler is scored again, pair by pair."""
        step = super().prediction_step
        loss, *outputs = step(model, inputs, *args, **options)
        losses = [float(loss)] * _pairs.count(inputs)
        if genuine is not None:
            metrics, self._metrics = self._metrics, {"eval": defaultdict(list)}  # they have this batch already
            try:
                losses = [float(step(model, pair, True)[0]) for pair in _pairs.one_by_one(inputs)][:genuine]
            finally:
                self._metrics = metrics
        self._loss_and_weight += torch.tensor([sum(losses), len(losses)])
        return loss, *outputs

    def _get_num_items_in_batch(self, *args: Any, **options: Any) -> Any:
        """Has each rank's loss be the mean of its own targets in an evaluation, as TRL's is anyway."""
        return None if self._weighs_targets else super()._get_num_items_in_batch(*args, **options)


class Trainer(TrainerMixin, transformers.Trainer):  # type: ignore[misc]
    """A `transformers.Trainer` whose `train_dataset` and `eval_dataset` may be flightsrv loaders."""


def _has_rows(value: Any, rows: int) -> bool:
    return isinstance(value, list | torch.Tensor) and getattr(value, "ndim", 1) > 0 and len(value) == rows


def _as_loader(dataset: Any) -> TorchLoader | None:
    if isinstance(dataset, TorchDataset):
        return TorchLoader(dataset)
    return dataset if isinstance(dataset, TorchLoader) else None


class _TrainingLoader(TorchLoader):
    _first: Position  # where the Trainer's epoch 0 began

    def set_epoch(self, epoch: int) -> None:
        """Takes the Trainer's epoch number. To the Trainer, an endless loader is one epoch."""
        if num_epochs := self._feed.epochs.num_epochs:
            cursor, wanted = self._feed.cursor, self._first.first_epoch + epoch * num_epochs
            if cursor.next_start.first_epoch != wanted:
                cursor.move(Position(cursor.next_start.dataset, wanted))


class _SaveState(transformers.TrainerCallback):  # type: ignore[misc]
    """Keeps the loader's position in the TrainerState, which every checkpoint holds."""

    def on_step_end(self, args: Any, state: Any, control: Any, **objects: Any) -> None:
        if isinstance(loader := objects.get("train_dataloader"), _TrainingLoader):
            state.stateful_callbacks[_KEY] = {"loader": loader.state_dict(), "first_epoch": loader._first.first_epoch}
