"""batch_format="causal_lm" and Transformers' collators, with real architectures."""

import functools

import accelerate
import numpy as np
import pytest
import torch
import transformers
from tokenizers import Tokenizer, models

import flightsrv
import flightsrv.hf

PAD = 63
LENGTHS = [5, 17, 2, 9, 12, 1, 7, 3, 20, 6, 11]
DOCUMENTS = [np.random.default_rng(i).integers(1, PAD, n).tolist() for i, n in enumerate(LENGTHS)]
LABELS = [[-100 if 1 < i < 4 else token for i, token in enumerate(ids)] for ids in DOCUMENTS]  # one turn is masked
PACK = {"column": "input_ids", "length": 24}
FORMS = {
    "packed": {"pack": PACK, "batch_size": 3},
    "packed, with filler rows": {"pack": PACK, "batch_size": 3, "remainder": "mask"},
    "packed and flat": {"pack": PACK, "batch_size": 3, "padding_free": True},
    "padded": {"batch_size": 4},
    "padded on the left": {"batch_size": 4, "pad": {"input_ids": {"side": "left"}}, "remainder": "mask"},
    "budget": {"max_tokens": {"column": "input_ids", "budget": 40}},
    "padding-free": {"batch_size": 4, "padding_free": True, "remainder": "mask"},
}


@pytest.fixture(scope="module", autouse=True)
def no_accelerator_afterwards():
    yield
    accelerate.state.AcceleratorState._reset_state(reset_partial_state=True)


@pytest.fixture(scope="module")
def data():
    rows = {"text": [str(ids) for ids in DOCUMENTS], "input_ids": DOCUMENTS, "labels": LABELS}
    return flightsrv.make_converter(rows | {"count": [None, *LENGTHS[1:]]})  # reading these nulls would be an error


@pytest.fixture(scope="module")
def tokenizer():
    words = models.WordLevel({f"t{i}": i for i in range(PAD + 1)}, "t0")
    return transformers.PreTrainedTokenizerFast(tokenizer_object=Tokenizer(words), pad_token=f"t{PAD}")


def make_model(kind, attention="sdpa"):
    sizes = {"vocab_size": PAD + 1, "hidden_size": 16, "num_hidden_layers": 2, "num_attention_heads": 2}
    more = {
        "gpt2": {"n_positions": max(LENGTHS), "attn_pdrop": 0.0, "embd_pdrop": 0.0, "resid_pdrop": 0.0},
        "llama": {"intermediate_size": 16},
    }
    transformers.set_seed(0)
    config = transformers.AutoConfig.for_model(kind, initializer_range=0.2, **sizes | more.get(kind, {}))
    return transformers.AutoModelForCausalLM.from_config(config, attn_implementation=attention)


def loss_alone(model):
    """The mean over all targets, with each document run by itself."""
    pairs = [(torch.tensor([ids]), torch.tensor([labels])) for ids, labels in zip(DOCUMENTS, LABELS, strict=True)]
    targets = sum(int(labels[:, 1:].ne(-100).sum()) for _, labels in pairs)
    return sum(model(ids, labels=labels, num_items_in_batch=targets).loss for ids, labels in pairs)


def assert_same(found, expected):
    torch.testing.assert_close(torch.as_tensor(found), torch.as_tensor(expected))


def documents_of(batch):
    """Yields the row and the places of each document or run of filler."""
    for row in range(len(batch["input_ids"])):
        marks = batch["seq_idx"][row] if "seq_idx" in batch else batch["attention_mask"][row]
        yield from ((row, marks == mark) for mark in marks.unique())


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize("attention", ["eager", "sdpa"])
@pytest.mark.parametrize(("kind", "training"), [("gpt2", False), ("gpt2", True), ("llama", False), ("llama", True)])
@torch.no_grad()
def test_each_document_is_as_if_run_alone(data, kind, training, attention, form):
    model, loss, targets, seen = make_model(kind, attention).train(training), 0, 0, set()
    for batch in data.make_torch_dataloader(batch_format="causal_lm", **FORMS[form]):
        output = model(**{name: value.to("cpu") for name, value in batch.items()})
        count = batch["labels"].ne(-100).sum()
        loss, targets = loss + (output.loss * count if count else 0), targets + count
        for row, places in documents_of(batch):
            if (ids := batch["input_ids"][row, places]).tolist() in DOCUMENTS:
                torch.testing.assert_close(output.logits[row, places], model(ids[None]).logits[0], atol=1e-5, rtol=0)
                seen.add(DOCUMENTS.index(ids.tolist()))
    assert len(seen) == len(DOCUMENTS)
    assert float(loss / targets) == pytest.approx(float(loss_alone(model)), abs=1e-5)


def test_a_batch_without_targets_changes_no_weight():
    model, data = make_model("llama"), flightsrv.make_converter({"input_ids": [[1, 2]], "labels": [[-100, -100]]})
    (batch,) = data.make_torch_dataloader(batch_format="causal_lm")
    model(**batch).loss.backward()
    assert not any(parameter.grad.any() for parameter in model.parameters())


def test_accelerate_moves_a_packed_batch(data):
    loader = accelerate.Accelerator(cpu=True).prepare(data.make_torch_dataloader(batch_format="causal_lm", pack=PACK))
    model, (batch,) = make_model("llama"), loader
    assert model(**batch).loss.item() == pytest.approx(loss_alone(model).item(), abs=1e-5)
    moved = accelerate.utils.send_to_device(batch, "meta")
    assert (moved["cu_seq_lens_q"].is_meta, moved["use_cache"], moved["max_length_q"]) == (True, False, max(LENGTHS))


def test_a_compiled_model_takes_a_packed_batch(data):
    model = make_model("llama")
    batch = next(iter(data.make_torch_dataloader(batch_format="causal_lm", **FORMS["packed"])))
    torch.testing.assert_close(torch.compile(model, backend="eager", fullgraph=True)(**batch).loss, model(**batch).loss)


def first(data, **options):
    batch = next(iter(data.make_reader(batch_format="causal_lm", shuffle=False, **options)))
    return {name: array.tolist() for name, array in batch.items()}


def test_a_document_that_is_cut_starts_anew():
    data = flightsrv.make_converter({"tokens": [np.uint16([1, 2]), np.uint16([3, 4, 5, 6])], "labels": [0, 1]})
    assert first(data, pack={"column": "tokens", "length": 4, "cut": True}) == {
        "input_ids": [[1, 2, 3, 4], [5, 6, 0, 0]],
        "labels": [[-100, 2, -100, 4], [-100, 6, -100, -100]],
        "position_ids": [[0, 1, 0, 1], [0, 1, 0, 1]],
        "seq_idx": [[0, 0, 1, 1], [2, 2, 3, 3]],
    }


def test_the_keys_are_those_of_trls_collator(data):
    from trl.trainer.sft_trainer import DataCollatorForLanguageModeling

    rows = [{"input_ids": ids, "labels": labels} for ids, labels in zip(DOCUMENTS, LABELS, strict=True)]
    theirs = DataCollatorForLanguageModeling(PAD, padding_free=True)(rows)
    (ours,) = data.make_torch_dataloader(batch_format="causal_lm", padding_free=True, shuffle=False)
    assert ours.keys() == {*theirs, "use_cache"}
    for name, value in theirs.items():  # TRL repeats the last bound
        assert_same(ours[name], value.unique() if name.startswith("cu_") else value)


@pytest.mark.parametrize("options", [{}, {"padding_free": True}, {"pack": PACK}])
def test_stored_masks_are_applied(options):
    data = flightsrv.make_converter(
        {
            "input_ids": [[9, 1, 2, 3], [4, 5, 6, 9]],
            "attention_mask": [[0, 1, 1, 1], [1, 1, 1, 0]],
            "completion_mask": [[1, 1, 1, 1], [0, 0, 1, 1]],
        }
    )
    batch = {name: np.ravel(rows) for name, rows in first(data, **options).items()}
    is_target = batch["labels"] != -100
    assert (batch["labels"][is_target].tolist(), batch["position_ids"][is_target].tolist()) == ([2, 3, 6], [1, 2, 2])


def test_renamed_columns_and_a_limit():
    data = flightsrv.make_converter({"x": [[1, 2, 3], [4]], "y": [[7, 8, 9], [6]]})
    rename = {"rename": {"x": "input_ids", "y": "labels"}}
    assert first(data, transforms=rename, pack={"column": "x", "length": 4})["labels"] == [[-100, 8, 9, -100]]
    limit = {"input_ids": {"max_length": 2, "truncate": True}}
    assert first(data, transforms=rename, pad=limit)["labels"] == [[-100, 8], [-100, -100]]


def test_a_transform_comes_first_also_in_workers(data):
    def learn_all(batch):
        return batch | {"labels": batch["input_ids"]}

    options = {"columns": ["text", "input_ids"], "pack": PACK, "batch_format": "causal_lm"}
    (made,) = data.make_torch_dataloader(transform=learn_all, num_workers=1, **options)
    (plain,) = data.make_torch_dataloader(**options)
    for name, value in plain.items():
        assert_same(made[name], value)
    assert plain["labels"].ne(-100).sum() == sum(LENGTHS) - len(LENGTHS)


@pytest.mark.parametrize(
    ("columns", "options", "cause"),
    [
        ({"text": ["a"]}, {}, "tokenize"),
        ({"input_ids": [[1, 2]], "labels": [[1]]}, {}, "one for each token"),
        ({"input_ids": [[1, 2]], "seq_lengths": [[1, 1]]}, {}, "several documents"),
        ({"input_ids": [[1, 2]]}, {"label": "input_ids"}, "leave out label="),
        ({"input_ids": [[1, 2]]}, {"transform": lambda batch: {"input_ids": batch["input_ids"]}}, "from filler"),
    ],
)
def test_what_would_be_wrong_is_refused(columns, options, cause):
    with pytest.raises(flightsrv.InputError, match=cause):
        first(flightsrv.make_converter(columns), **options)


def test_a_mix_needs_labels_in_all_sources_or_none(data):
    plain = flightsrv.make_converter({"input_ids": [[1, PAD], [3]]})
    with pytest.raises(flightsrv.InputError, match="has no labels"):
        first(flightsrv.mix({data: 1, plain: 1}), pack=PACK)
    labelled = plain.map(lambda batch: {"labels": batch["input_ids"]}, workers=0)
    assert PAD in np.ravel(first(flightsrv.mix({data: 1, labelled: 1}), pack=PACK)["labels"])


def test_tensorflow_knows_the_signature(data):
    dataset = data.make_tf_dataset(batch_format="causal_lm", pack=PACK)
    assert dataset.element_spec["position_ids"].shape.as_list() == [None, 24]
    assert next(iter(dataset)).keys() == {"input_ids", "labels", "position_ids", "seq_idx"}


# Trainers


def make_trainer(name, model, loader, tokenizer, folder, **more):
    options = {"use_cpu": True, "report_to": [], "disable_tqdm": True, "save_strategy": "no", "max_grad_norm": 0}
    options |= {"optim": "sgd", "learning_rate": 1.0, "num_train_epochs": 1, "gradient_accumulation_steps": 8}
    options |= {"bf16": False, "use_cache": True}
    kind, arguments = flightsrv.hf.Trainer, transformers.TrainingArguments
    if name == "trl":
        import trl

        kind, arguments = type("SFT", (flightsrv.hf.TrainerMixin, trl.SFTTrainer), {}), trl.SFTConfig
    datasets = {"train_dataset": loader, "eval_dataset": loader}
    return kind(model, arguments(str(folder), **options), processing_class=tokenizer, **datasets | more)


@pytest.mark.parametrize("form", FORMS)
@pytest.mark.parametrize(("name", "kind"), [("transformers", "gpt2"), ("transformers", "llama"), ("trl", "llama")])
def test_a_trainer_takes_the_step_of_the_documents_alone(data, tokenizer, tmp_path, name, kind, form):
    model, alone = make_model(kind), make_model(kind)
    (loss := loss_alone(alone)).backward()
    loader = data.make_torch_dataloader(batch_format="causal_lm", **FORMS[form])
    trainer = make_trainer(name, model, loader, tokenizer, tmp_path)
    assert trainer.evaluate()["eval_loss"] == pytest.approx(loss.item(), abs=1e-5)
    assert trainer.train().training_loss == pytest.approx(loss.item(), abs=1e-5)
    for trained, start in zip(model.parameters(), alone.parameters(), strict=True):
        torch.testing.assert_close(trained, start - start.grad, atol=1e-5, rtol=0)


def test_packing_without_a_format_does_not_depend_on_use_cache(data, tokenizer, tmp_path):
    model = make_model("llama")
    loader = data.make_torch_dataloader(pack=PACK | {"with": ["labels"]}, columns=["input_ids", "labels"], batch_size=8)
    loss = make_trainer("transformers", model, loader, tokenizer, tmp_path).evaluate()["eval_loss"]
    assert loss == pytest.approx(loss_alone(model).item(), abs=1e-5)


@pytest.mark.parametrize("kind", ["bloom", "mamba", "roberta", "openai-gpt"])
def test_a_model_that_mixes_documents_is_refused(data, tokenizer, tmp_path, kind):
    def evaluate(form):
        loader = data.make_torch_dataloader(batch_format="causal_lm", **FORMS[form])
        return make_trainer("transformers", model, loader, tokenizer, tmp_path).evaluate()["eval_loss"]

    model = make_model(kind, "eager")
    for form in ("packed", "padding-free"):
        with pytest.raises(flightsrv.InputError, match="cannot keep the documents"):
            evaluate(form)
    if kind == "bloom":
        assert evaluate("padded") == pytest.approx(loss_alone(model).item(), abs=1e-5)


def test_a_trainer_refuses_batches_that_its_model_would_misread(data, tokenizer, tmp_path):
    model, collator = make_model("llama"), transformers.DataCollatorWithPadding(tokenizer)
    loader = data.make_torch_dataloader(batch_format="causal_lm", pack=PACK)
    with pytest.raises(flightsrv.InputError, match="leave out data_collator"):
        make_trainer("transformers", model, loader, tokenizer, tmp_path, data_collator=collator).train()
    loader = data.make_torch_dataloader(columns="input_ids", pad={"input_ids": {"side": "left"}})
    with pytest.raises(flightsrv.InputError, match="padded on the left"):
        make_trainer("transformers", model, loader, None, tmp_path).train()
    masked = flightsrv.make_converter({"input_ids": DOCUMENTS, "attention_mask": [[1] * n for n in LENGTHS]})
    loader = masked.make_torch_dataloader(pack=PACK | {"with": ["attention_mask"]})
    with pytest.raises(flightsrv.InputError, match="attend to each other"):
        make_trainer("transformers", model, loader, tokenizer, tmp_path).train()


# Collators


@pytest.mark.parametrize("options", [{}, {"pad": {"input_ids": {"side": "left"}}}, {"num_workers": 1}])
@pytest.mark.parametrize(
    ("kind", "columns"),
    [
        (transformers.DataCollatorWithPadding, ["input_ids"]),
        (functools.partial(transformers.DataCollatorForLanguageModeling, mlm=False), ["input_ids"]),
        (transformers.DataCollatorForSeq2Seq, ["input_ids", "labels"]),
        (lambda _: transformers.DataCollatorWithFlattening(), ["input_ids", "labels"]),
    ],
)
def test_a_collator_gets_the_rows(data, tokenizer, kind, columns, options):
    if "pad" in options:
        options = {"pad": dict.fromkeys(columns, options["pad"]["input_ids"])}
    collator = kind(tokenizer)
    (batch,) = data.make_torch_dataloader(collate_fn=collator, columns=["text", *columns], shuffle=False, **options)
    rows = [{name: row[name].tolist() for name in columns} for row in data]
    torch.testing.assert_close(dict(batch), dict(collator(rows)))


def test_trls_collator_of_pairs_gets_the_rows():
    from trl.trainer.dpo_trainer import DataCollatorForPreference

    collator, names = DataCollatorForPreference(PAD), ("prompt_ids", "chosen_ids", "rejected_ids")
    rows = [dict(zip(names, DOCUMENTS[i:], strict=False)) for i in range(4)]
    data = flightsrv.make_converter(rows)
    (batch,) = data.make_torch_dataloader(collate_fn=collator, shuffle=False)
    for got in (batch, collator(data[:]), collator(list(data))):
        torch.testing.assert_close(got, collator(rows))


def test_a_function_may_unpad_the_rows_for_a_collator(data, tokenizer):
    def collate(batch):
        rows = zip(batch["input_ids"].tolist(), batch["input_ids_length"], strict=True)
        return tokenizer.pad({"input_ids": [[*ids[:length], PAD] for ids, length in rows]}, return_tensors="pt")

    pad = {"input_ids": {"value": PAD}}
    loader = data.make_torch_dataloader(collate_fn=collate, columns="input_ids", pad=pad, batch_size=2, shuffle=False)
    assert [n - 1 for batch in loader for n in batch["attention_mask"].sum(1).tolist()] == list(LENGTHS)


def test_a_collator_that_would_see_filler_is_refused(data, tokenizer):
    def pick(batch):
        return collator({"input_ids": batch["input_ids"]})

    collator = transformers.DataCollatorWithPadding(tokenizer)
    for options, cause in [
        ({"collate_fn": lambda batch: collator(batch), "columns": "input_ids"}, "had filler already"),
        ({"collate_fn": pick, "columns": "input_ids"}, "had filler already"),
        ({"collate_fn": pick, "columns": "input_ids", "pack": PACK}, "had filler already"),
        ({"collate_fn": pick, "columns": "input_ids", "pad": {"input_ids": {"mask": "attention_mask"}}}, "had filler"),
        ({"transform": lambda batch: dict(pick(batch)), "columns": "input_ids"}, "had filler already"),
        ({"transform": collator, "columns": "input_ids"}, "had filler already"),
        ({"collate_fn": collator, "columns": ["input_ids", "labels"]}, "cannot pad labels"),
        ({"collate_fn": collator, "columns": "input_ids", "pack": PACK}, "each packed row"),
        ({"collate_fn": collator, "batch_format": "causal_lm"}, "leave out collate_fn"),
    ]:
        with pytest.raises(flightsrv.InputError, match=cause):
            list(data.make_torch_dataloader(**options))
    dataset = data.make_torch_dataset(columns="input_ids")
    with pytest.raises(flightsrv.InputError, match="pass it to make_torch_dataloader"):
        list(torch.utils.data.DataLoader(dataset, batch_size=None, collate_fn=collator))
