"""Programs for PyTorch, Accelerate, Transformers and Lightning, as their users write them."""

import itertools
import json
import os
import warnings
from pathlib import Path
from unittest import mock

import torch
import torch.distributed as dist
from common import EPOCHS, IDS, dataset, ids_in, source

import flightsrv

SIZE, RANK = int(os.environ.get("WORLD_SIZE", 1)), int(os.environ.get("RANK", 0))
if SIZE > 1:
    dist.init_process_group("gloo")


def make_loader(kind="rows", **options):
    data, defaults = source(kind)
    return data.make_torch_dataloader(**defaults | options)


def barrier():
    if SIZE > 1:
        dist.barrier()


def plain(folder, resume=None, **options):
    loader, steps, model = make_loader(**options), [], torch.nn.Linear(IDS, 1)
    model = torch.nn.parallel.DistributedDataParallel(model) if SIZE > 1 else model
    if resume:
        loader.load_state_dict(json.loads(Path(resume[0], str(resume[1])).read_text()))
    for epoch in range(loader.epoch, EPOCHS):
        for batch in loader:
            model(batch["x"]).sum().backward()
            steps.append((epoch, ids_in(batch["x"])))
            if RANK == 0:
                Path(folder, str(len(steps))).write_text(json.dumps(loader.state_dict()))
    return steps


def differing_epochs(how):
    """Returns the epochs that were trained on."""
    loader, model = make_loader(seed=len(how)), torch.nn.parallel.DistributedDataParallel(torch.nn.Linear(IDS, 1))
    if RANK == 0 and how in ("peek", "loop", "loop, then set_epoch"):
        list(itertools.islice(loader, 2 if how == "peek" else 5))
    elif RANK == 0 and how == "replay":
        [loader.replay(epoch=0, step=step) for step in range(6)]
    elif RANK == 1 and how == "set_epoch":
        loader.set_epoch(1)
    elif RANK == 1 and how == "earlier order":
        loader.load_state_dict({key: value for key, value in loader.state_dict().items() if key != "order"})
    if how == "loop, then set_epoch":
        loader.set_epoch(0)
    for _ in range(2):
        for batch in loader:
            model(batch["x"]).sum().backward()
    return loader.epoch


def on_a_mesh(how):
    from torch.distributed.device_mesh import init_device_mesh

    mesh = init_device_mesh("cpu", (SIZE // 2, 2), mesh_dim_names=("dp", "tp"))
    options = {
        "mesh": {"process_group": mesh["dp"]},
        "group": {"process_group": mesh["dp"].get_group()},
        "shard": {"shard": RANK // 2, "shards": SIZE // 2},
        "whole mesh": {"process_group": mesh},
    }
    if how == "Accelerate":  # which builds a mesh itself only on accelerators
        accelerator = new_accelerator()
        accelerator.state.device_mesh = init_device_mesh("cpu", (SIZE // 2, 2), mesh_dim_names=("dp_shard", "tp"))
        return [ids_in(batch["x"]) for batch in accelerator.prepare(make_loader())]
    with warnings.catch_warnings():
        warnings.filterwarnings("error", category=UserWarning, message=".*shard")
        return [ids_in(batch["x"]) for batch in make_loader(num_workers=1, **options[how])]


def by_index(context):
    data = dataset()
    sampler = torch.utils.data.DistributedSampler(data, SIZE, RANK)
    options = {"num_workers": 1, "multiprocessing_context": context} if context else {}
    loader = torch.utils.data.DataLoader(data, 4, sampler=sampler, collate_fn=list, **options)
    return [row["id"] for rows in loader for row in rows], list(sampler)


# Accelerate


def new_accelerator(**options):
    from accelerate import Accelerator
    from accelerate.state import AcceleratorState, GradientState

    AcceleratorState._reset_state(reset_partial_state=True)
    GradientState._reset_state()
    return Accelerator(cpu=True, **options)


def accelerate(folder, resume=None, skips=False, **options):
    accelerator, steps, model = new_accelerator(gradient_accumulation_steps=4), [], torch.nn.Linear(IDS, 1)
    optimizer = torch.optim.SGD(model.parameters(), 0.1)
    model, optimizer, loader = accelerator.prepare(model, optimizer, make_loader(**options))
    active = loader
    if resume:
        accelerator.load_state(Path(resume[0], str(resume[1])))
        accelerator.step = 0  # Accelerate restores it only on the ranks that the earlier run had
        if skips:  # as Accelerate's own examples do
            active = accelerator.skip_first_batches(loader, loader.state_dict()["step"])
    for epoch in range(loader.epoch, EPOCHS):
        for batch in active:
            with accelerator.accumulate(model):
                accelerator.backward(model(batch["x"]).sum())
                optimizer.step()
            steps.append((epoch, ids_in(batch["x"])))
            accelerator.save_state(Path(folder, str(len(steps))))
        assert accelerator.sync_gradients  # also at the end of an epoch whose steps are no multiple of 4
        active = loader
    barrier()
    return steps


def placed():
    """The meta device stands in for a GPU."""
    from accelerate import PartialState

    accelerator, data = new_accelerator(), flightsrv.make_converter({"x": [[[1], [2, 3]], []], "word": ["a", "b"]})
    loader = accelerator.prepare(data.make_torch_dataloader(layout={"x": "ragged"}, row_index=True, batch_size=1))
    with mock.patch.dict(PartialState._shared_state, device=torch.device("meta")):
        batches = [*loader, *accelerator.skip_first_batches(loader, 1)]
    return [[t.device.type for t in (b["_row"], b["x"].offsets, b["x"].values.values)] for b in batches]


def gathered(rows, dispatch_batches=None, objects=False, **options):
    from accelerate import DataLoaderConfiguration

    accelerator = new_accelerator(dataloader_config=DataLoaderConfiguration(dispatch_batches=dispatch_batches))
    loader, ids = accelerator.prepare(dataset(rows).make_torch_dataloader(batch_size=4, **options)), []
    for batch in loader:
        found = accelerator.gather_for_metrics(batch["id"].tolist() if objects else batch["id"])
        ids += found if objects else found.tolist()
    return ids


def prepared(state=None, skip=0, own_loader=False, **options):
    """Returns two iterations, and the state after each batch."""
    accelerator, (data, defaults) = new_accelerator(), source("rows")
    ours = (data.make_torch_dataset if own_loader else data.make_torch_dataloader)(**defaults | options)
    if state:
        ours.load_state_dict(state)
    loader = accelerator.prepare(torch.utils.data.DataLoader(ours, batch_size=None) if own_loader else ours)
    first = accelerator.skip_first_batches(loader, skip) if skip else loader
    return [[(ids_in(batch["x"]), ours.state_dict()) for batch in active] for active in (first, loader)]


# Transformers

SGD = {"optim": "sgd", "learning_rate": 0.1, "max_grad_norm": 0, "num_train_epochs": 1, "save_strategy": "no"}


class Scorer(torch.nn.Module):
    """Its loss is the mean of its rows' ids, and it predicts them."""

    def __init__(self):
        super().__init__()
        self.weight, self.seen = torch.nn.Parameter(torch.zeros(1)), []

    def forward(self, x, labels=None):
        self.seen.append(ids_in(x))
        ids = x.argmax(1).float()
        return {"loss": ids.mean() + 0 * self.weight.sum(), "logits": ids}


def labelled(batch):
    batch = source("rows")[1]["transform"](batch) if "x" not in batch else batch
    return {"x": batch["x"], "labels": batch["x"].argmax(1), "unused": batch["y"]}


def collate_rows(rows):
    return {"x": torch.eye(IDS)[[row["id"] for row in rows]], "labels": torch.tensor([row["id"] for row in rows])}


def training_arguments(folder, **options):
    from transformers import TrainingArguments

    new_accelerator()
    quiet = {"report_to": [], "disable_tqdm": True, "logging_strategy": "no", "dataloader_pin_memory": False}
    defaults = {"num_train_epochs": EPOCHS, "save_steps": 1, "per_device_train_batch_size": 4}
    return TrainingArguments(str(folder), use_cpu=True, **quiet | defaults | options)


def transformers(folder, resume=None, how="ours", arguments=None, **options):
    import transformers

    model, steps, arguments = Scorer(), [], arguments or {}

    class Record(transformers.TrainerCallback):
        def on_epoch_begin(self, args, state, control, **_):
            self.epoch = int(round(state.epoch or 0, 6))

        def on_step_end(self, args, state, control, **_):
            steps.extend((self.epoch, ids) for ids in model.seen)
            model.seen.clear()

    class Overriding(transformers.Trainer):
        def get_train_dataloader(self):
            return self.accelerator.prepare(loader) if how == "prepared" else loader

    loader = make_loader(**options | {"transform": labelled})
    kind, train, more = {
        "ours": (flightsrv.hf.Trainer, loader, {}),
        "ours on a dataset": (flightsrv.hf.Trainer, loader.dataset, {}),
        "prepared": (Overriding, None, {}),
        "unprepared": (Overriding, None, {}),
        "stock on a loader": (transformers.Trainer, loader, {}),
        "stock on a dataset": (transformers.Trainer, loader.dataset, {"data_collator": lambda batches: batches[0]}),
        "by index": (transformers.Trainer, dataset(), {"data_collator": collate_rows}),
    }[how]
    arguments = {"remove_unused_columns": how in ("ours", "ours on a dataset")} | arguments
    if kind is Overriding:
        loader.collate_fn = without_unused
    is_latest = resume and resume[1] is None  # the Trainer then looks in its own folder
    folder = resume[0] if is_latest else folder
    trainer = kind(model, training_arguments(folder, **arguments), train_dataset=train, callbacks=[Record()], **more)
    trainer.train(is_latest or (resume and str(Path(resume[0], f"checkpoint-{resume[1]}"))))
    assert trainer.state.global_step == trainer.state.max_steps
    barrier()
    return steps


def without_unused(batch):
    return {name: batch[name] for name in ("x", "labels")}


def evaluated(folder, rows, by_index=False, **options):
    import transformers

    def metrics(prediction):
        return {"rows": len(prediction.predictions)}

    if by_index:
        kind, data, more = transformers.Trainer, dataset(rows), {"data_collator": collate_rows}
    else:
        kind, data, more = flightsrv.hf.Trainer, dataset(rows).make_torch_dataloader(transform=labelled, **options), {}
    arguments = training_arguments(folder, remove_unused_columns=not by_index, per_device_eval_batch_size=3)
    trainer = kind(Scorer(), arguments, eval_dataset=data, compute_metrics=metrics, **more)
    scores, predicted = trainer.evaluate(), trainer.predict(data)
    return scores["eval_rows"], scores["eval_loss"], predicted.predictions.tolist()


def word_tokenizer():
    import transformers
    from tokenizers import Tokenizer, models, pre_tokenizers

    words = Tokenizer(models.WordLevel({f"t{i}": i for i in range(IDS)}, "t0"))
    words.pre_tokenizer = pre_tokenizers.WhitespaceSplit()
    return transformers.PreTrainedTokenizerFast(tokenizer_object=words, pad_token="t199", eos_token="t198")


def tiny_llama(seed=0):
    import transformers

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    transformers.set_seed(seed)
    sizes["initializer_range"] = 1.0  # so that what a token attends to shows in the loss
    return transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=IDS, **sizes))


def language_model(folder, how, **options):
    """Returns the inputs of each training step, and the loss of an evaluation."""
    import transformers
    import trl

    tokenizer, model, seen = word_tokenizer(), tiny_llama(), []
    marks = "position_ids" if options.keys() & {"pack", "padding_free"} else "attention_mask"

    def record(module, args, inputs):
        if module.training:
            seen.append({name: inputs[name].tolist() for name in ("input_ids", marks, "labels")})

    model.register_forward_pre_hook(record, with_kwargs=True)
    rows = [{"input_ids": [row["id"] + 1] * (len(row["tokens"]) + 1), "text": "unused"} for row in dataset(24)]
    data = flightsrv.make_converter([row | {"labels": row["input_ids"]} for row in rows] if how == "labels" else rows)
    if how.endswith("transform"):
        options["transform"] = lambda batch: batch | {"labels": batch["input_ids"]}
    train = data if how.endswith("by index") else data.make_torch_dataloader(**options)
    options = {"num_train_epochs": 1, "save_strategy": "no", "learning_rate": 0.0}
    arguments, more = training_arguments(folder, **options), {}
    kind = transformers.Trainer if how == "stock by index" else flightsrv.hf.Trainer
    if how.startswith("trl"):
        kind, more = type("MyTrainer", (flightsrv.hf.TrainerMixin, trl.SFTTrainer), {}), {"processing_class": tokenizer}
        quiet = {"report_to": [], "disable_tqdm": True, "bf16": False, "gradient_checkpointing": False}
        arguments = trl.SFTConfig(folder, use_cpu=True, per_device_train_batch_size=4, **quiet | options)
    elif how in ("collator", "stock by index"):
        more = {"data_collator": transformers.DataCollatorForLanguageModeling(tokenizer, mlm=False)}
    trainer = kind(model, arguments, train_dataset=train, eval_dataset=train, **more)
    trainer.train()
    return seen, trainer.evaluate()["eval_loss"]


def one_update(folder, evaluates_first=False, rows=24, **options):
    """Trains on all the rows in one step. Returns the reported loss, and some of the new weights."""
    data = flightsrv.make_converter([{"input_ids": [row["id"] + 1, *row["tokens"]]} for row in dataset(24)[:rows]])
    loader, model = data.make_torch_dataloader(batch_format="causal_lm", batch_size=24 // SIZE, **options), tiny_llama()
    trainer = flightsrv.hf.Trainer(model, training_arguments(folder, **SGD), train_dataset=loader, eval_dataset=loader)
    if evaluates_first:
        trainer.evaluate()
    return [trainer.train().training_loss, *model.model.norm.weight.tolist()]


def preferences(folder, how, arguments=None, **options):
    """Returns the loss of an evaluation on 7 pairs, that of one step on 8, and some of the new weights."""
    import datasets
    import trl
    from trl.trainer.dpo_trainer import DataCollatorForPreference

    def words(first, count):
        return "".join(f" t{first + i}" for i in range(count))

    # The first pair's prompt fills max_length. The second's parts have one length, so + could add them up as arrays.
    lengths = [(10, 1, 2), (3, 2, 2), *((1 + i, 1 + i % 3, 5 - i % 4) for i in range(7))]
    parts = {"prompt": 1, "chosen": 50, "rejected": 100}
    rows = [{k: words(parts[k] + i, n) for k, n in zip(parts, ns, strict=True)} for i, ns in enumerate(lengths)]
    tokenizer = word_tokenizer()
    if how == "collate_fn":
        options["collate_fn"] = DataCollatorForPreference(tokenizer.pad_token_id, max_length=10)
    elif how == "transform":
        options["transform"] = dict

    def prepared(rows):
        if how == "datasets":
            return datasets.Dataset.from_list(rows)
        data = flightsrv.make_converter(rows)
        data = data if how == "untokenized" else data.tokenize(tokenizer, workers=0)
        return data if how == "by index" else data.make_torch_dataloader(**options)

    new_accelerator()
    settings = {"report_to": [], "disable_tqdm": True, "bf16": False, "gradient_checkpointing": False, "max_length": 10}
    settings |= {"per_device_train_batch_size": 8 // SIZE, "per_device_eval_batch_size": 2} | SGD | (arguments or {})
    model, config = tiny_llama(), trl.DPOConfig(folder, use_cpu=True, **settings)
    kind = trl.DPOTrainer if how == "datasets" else type("MyTrainer", (flightsrv.hf.TrainerMixin, trl.DPOTrainer), {})
    trainer = kind(model, tiny_llama(1), config, train_dataset=prepared(rows), processing_class=tokenizer)
    scores = trainer.evaluate(prepared(rows[:-1]))
    return [scores["eval_loss"], trainer.train().training_loss, *model.model.norm.weight.tolist()]


def sft_with(folder, option):
    import trl

    kind = type("MyTrainer", (flightsrv.hf.TrainerMixin, trl.SFTTrainer), {})
    config = trl.SFTConfig(folder, use_cpu=True, bf16=False, **{option: True})
    kind(tiny_llama(), config, train_dataset=flightsrv.make_converter({"input_ids": [[1, 2]]}))


# Lightning


def lightning(folder, resume=None, trainer=None, own_loader=None, **options):
    """`resume` may also name the end of an epoch, as in "epoch=0"."""
    import lightning as L
    from lightning.pytorch.callbacks import ModelCheckpoint

    steps, validated = [], set()

    class Model(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(IDS, 1)

        def train_dataloader(self):
            if own_loader is None:
                return make_loader(**options)
            return torch.utils.data.DataLoader(make_loader(**options).dataset, batch_size=None, **own_loader)

        def training_step(self, batch):
            steps.append((self.current_epoch, ids_in(batch["x"])))
            return self.layer(batch["x"]).sum()

        def validation_step(self, batch):
            validated.add(self.current_epoch)

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters(), 0.1)

    class EachStep(ModelCheckpoint):
        pass

    saving = {"dirpath": folder, "save_top_k": -1, "enable_version_counter": False}
    callbacks = [EachStep(filename="{step}", every_n_train_steps=1, **saving)]
    callbacks += [ModelCheckpoint(filename="{epoch}", save_on_train_epoch_end=True, **saving)]
    settings = {"max_epochs": EPOCHS, "num_sanity_val_steps": 0, "callbacks": callbacks} | (trainer or {})
    name = resume and (resume[1] if isinstance(resume[1], str) else f"step={resume[1]}")
    validation = make_loader(shuffle=False, batch_size=32)
    new_trainer(**settings).fit(Model(), None, validation, ckpt_path=name and Path(resume[0], f"{name}.ckpt"))
    assert "max_steps" in settings or validated >= {epoch for epoch, _ in steps}
    barrier()
    return steps


def new_trainer(**options):
    import lightning as L

    quiet = {"logger": False, "enable_progress_bar": False, "enable_model_summary": False}
    return L.Trainer(accelerator="cpu", devices=SIZE, strategy="ddp" if SIZE > 1 else "auto", **quiet | options)


def lightning_predictions():
    import lightning as L

    class Model(L.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer = torch.nn.Linear(1, 1)

        def predict_step(self, batch):
            return ids_in(batch["x"])

    return new_trainer(enable_checkpointing=False).predict(Model(), make_loader(shuffle=False, num_workers=1))


def fabric(folder, resume=None, **options):
    import lightning as L

    runner = L.Fabric(accelerator="cpu", devices=SIZE)
    runner.launch()
    loader, steps = make_loader(**options), []
    if resume:
        runner.load(Path(resume[0], str(resume[1])), {"data": loader})
    batches = runner.setup_dataloaders(loader)
    if loader.steps_left > 1:
        next(iter(batches))  # a peek, which Fabric counts as an epoch
    for epoch in range(loader.epoch, EPOCHS):
        for batch in batches:
            steps.append((epoch, ids_in(batch["x"])))
            runner.save(Path(folder, str(len(steps))), {"data": loader})
    return steps
