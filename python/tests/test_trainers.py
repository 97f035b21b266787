"""Runs the real frameworks on one process and on several, and checks which rows they train on."""

import functools
import itertools
import json
import os
import subprocess
import sys
from collections import Counter
from contextlib import ExitStack

import pytest
from harness import ROOT
from manual import snippets
from ranks import PROGRAMS, RankError, Ranks, jax_variables, tf_variables

import flightsrv

sys.path.insert(0, str(PROGRAMS))
from common import EPOCHS, ROWS, ids_in, source

KERAS = {"variables": jax_variables, "KERAS_BACKEND": "jax"}
JOBS = {
    "torch": ("torch_program", {}),
    "jax": ("keras_program", KERAS),
    "keras on tensorflow": ("keras_program", {"KERAS_BACKEND": "tensorflow"}),
    "keras on torch": ("keras_program", {"KERAS_BACKEND": "torch"}),
    "tf.distribute": ("keras_program", {"variables": tf_variables}),
}

# Each is a job, its function and that one's arguments.
TRAINERS = {
    "plain loop": ("torch", "plain", {}),
    "plain loop with workers": ("torch", "plain", {"num_workers": 2, "persistent_workers": True}),
    "Accelerate": ("torch", "accelerate", {}),
    "Accelerate, skipping": ("torch", "accelerate", {"skips": True, "num_workers": 1}),
    "Transformers": ("torch", "transformers", {}),
    "Lightning": ("torch", "lightning", {}),
    "Fabric": ("torch", "fabric", {}),
    "JAX": ("jax", "jax", {}),
    "Keras": ("jax", "keras", {}),
}
GATHERING = ("Accelerate", "Transformers")  # whose batches are all of one size


@pytest.fixture(scope="module")
def ranks():
    """Gives the ranks of a job and a size. It keeps those of one job at a time, since they take much memory."""
    with ExitStack() as stack:
        started = {}

        def get(job, size):
            if any(other != job or some.is_broken for (other, _), some in started.items()):
                stack.close()
                started.clear()
            if (job, size) not in started:
                program, settings = JOBS[job]
                started[job, size] = stack.enter_context(Ranks(program, size, **settings))
            return started[job, size]

        yield get


@pytest.fixture(scope="module")
def train(ranks, tmp_path_factory):
    """Returns a run's folder, and for each epoch the sorted ids of each step, of all ranks together."""

    def run(job, function, size, **arguments):
        folder = tmp_path_factory.mktemp("run")
        results = ranks(job, size).call(function, folder=folder, **arguments)
        epochs = {}
        for step in zip(*results[: 1 if function == "keras" else None], strict=True):  # so the steps are equal
            (epoch,) = {epoch for epoch, _ in step}
            assert all(ids for _, ids in step)
            epochs.setdefault(epoch, []).append(sorted(row for _, ids in step for row in ids))
        return folder, epochs

    return run


@functools.cache
def expected(kind, size, epoch, remainder="spread"):
    """Returns an epoch's steps as plain readers give them."""
    data, options = source(kind)
    readers = [data.make_reader(**options, shard=r, shards=size, epoch=epoch, remainder=remainder) for r in range(size)]
    return [sorted(row for batch in step for row in ids_in(batch["x"])) for step in zip(*readers, strict=True)]


def unbroken(size=1, epochs=range(EPOCHS), kind="rows"):
    return {epoch: expected(kind, size, epoch) for epoch in epochs}


def flat(steps):
    return sorted(itertools.chain(*steps))


def check_trainer(train, name, kind, job, function, arguments, sizes=(1, 2)):
    runs = {size: train(job, function, size, kind=kind, **arguments) for size in sizes}
    for size, (_, epochs) in runs.items():
        assert list(epochs) == list(range(EPOCHS))
        assert len({len(steps) for steps in epochs.values()}) == 1
        assert len({tuple(steps[0]) for steps in epochs.values()}) == EPOCHS
        for epoch, steps in epochs.items():
            if name.startswith(GATHERING):
                assert steps == expected(kind, size, epoch, "repeat")
            else:
                assert flat(steps) == (list(range(ROWS)) if kind == "rows" else flat(expected(kind, 1, epoch)))

    for before, after in itertools.product(sizes, sizes):
        (folder, first), (_, second) = runs[before], runs[after]
        length = len(first[1])
        for done in (length - 3, length) if kind == "rows" else (2,):
            _, resumed = train(job, function, after, kind=kind, resume=[folder, length + done], **arguments)
            rest = resumed.pop(1, [])
            assert resumed == {2: second[2]}, (before, after, done)
            if before == after:
                assert rest == first[1][done:]
            left, got = Counter(flat(expected(kind, 1, 1))) - Counter(flat(first[1][:done])), Counter(flat(rest))
            filler = Counter(flat(expected(kind, 1, 1)[:1])) if name.startswith(GATHERING) else Counter()
            assert left <= got <= left + filler, (before, after, done)


@pytest.mark.parametrize("kind", ["rows", "mixed and packed"])
@pytest.mark.parametrize("name", [name for name, (job, *_) in TRAINERS.items() if job == "torch"])
def test_each_row_once_in_equal_steps_and_an_exact_resume(train, name, kind):
    check_trainer(train, name, kind, *TRAINERS[name])


def test_the_packed_mix_would_have_epochs_of_several_lengths():
    data, options = source("mixed and packed")
    reader = data.make_reader(**options | {"batch_size": 1})
    old = {key: value for key, value in reader.state_dict().items() if key != "equal_epochs"}
    assert len({len(list(reader)) for _ in range(EPOCHS)}) == 1
    reader.load_state_dict(old)
    assert len({len(list(reader)) for _ in range(EPOCHS)}) > 1


@pytest.mark.parametrize("how", ["loop", "set_epoch"])
def test_ranks_in_different_epochs_get_an_error(ranks, how):
    with pytest.raises(RankError) as caught:
        ranks("torch", 2).call("differing_epochs", how=how)
    assert all("reads epoch 1" in message and "replay()" in message for message in caught.value.args)


def test_ranks_in_different_orders_get_an_error(ranks):
    with pytest.raises(RankError) as caught:
        ranks("torch", 2).call("differing_epochs", how="earlier order")
    assert all("reads with order=1" in message and "order=2" in message for message in caught.value.args)


@pytest.mark.parametrize("how", ["peek", "replay", "loop, then set_epoch"])
def test_one_rank_may_look_at_batches(ranks, how):
    assert ranks("torch", 2).call("differing_epochs", how=how) == [2, 2]


def test_peers_on_a_mesh_get_the_same_batches():
    with Ranks("torch_program", 4) as four:
        for how in ("mesh", "group", "shard", "Accelerate"):
            a, b, c, d = four.call("on_a_mesh", how=how)
            assert (a, c) == (b, d)
            want = expected("rows", 2, 0, "repeat" if how == "Accelerate" else "spread")
            assert [sorted(x + y) for x, y in zip(a, c, strict=True)] == want
        with pytest.raises(RankError, match=r"its data-parallel one, as in mesh"):
            four.call("on_a_mesh", how="whole mesh")


@pytest.mark.parametrize("context", [None, "fork"])
def test_a_distributed_sampler_reads_by_index(ranks, context):
    for seen, sampled in ranks("torch", 2).call("by_index", context=context):
        assert seen == sampled


@pytest.mark.parametrize(
    ("size", "rows", "options"),
    [
        (2, 51, {}),
        (2, 51, {"dispatch_batches": False}),
        (3, 22, {"shuffle": False}),
        (3, 25, {"shuffle": False, "objects": True}),
        (3, 22, {"remainder": "mask"}),
        (3, 2, {}),
        (3, 24, {}),
        (2, 51, {"num_epochs": 2}),
    ],
)
def test_accelerate_gathers_each_row_once(ranks, size, rows, options):
    for ids in ranks("torch", size).call("gathered", rows=rows, **options):
        assert (ids if "shuffle" in options else sorted(ids)) == sorted([*range(rows)] * options.get("num_epochs", 1))


@pytest.mark.parametrize("own_loader", [False, True])
def test_prepare_keeps_the_epoch_and_the_state(ranks, own_loader):
    def call(**options):
        ((first, second),) = ranks("torch", 1).call("prepared", own_loader=own_loader, **options)
        return [[sorted(ids) for ids, _ in steps] for steps in (first, second)], [state for _, state in first]

    steps, states = call(epoch=3)
    assert steps == [expected("rows", 1, 3), expected("rows", 1, 4)]
    assert [(state["epoch"], state["step"]) for state in states] == [*((3, n) for n in range(1, 13)), (4, 0)]
    assert call(state=states[4])[0] == [steps[0][5:], steps[1]]
    if not own_loader:
        assert call(epoch=3, skip=5) == call(state=states[4], skip=5) == ([steps[0][5:], steps[1]], states[5:])
        assert call(state=states[-1], skip=13)[0] == [[], steps[1]]
        assert call(state=states[-1], skip=7)[0][0] == steps[1]  # as counted on two ranks


def test_accelerate_puts_batches_on_its_device(ranks):
    assert ranks("torch", 1).call("placed") == [[["meta"] * 3] * 3]


def test_accelerate_may_not_shard_a_shard(ranks):
    with pytest.raises(RankError, match=r"accelerator\.prepare\(data\.make_torch_dataloader") as caught:
        ranks("torch", 2).call("prepared", own_loader=True)
    assert all(caught.value.args)


@pytest.mark.parametrize("how", ["stock on a dataset", "stock on a loader"])
def test_the_stock_trainer_names_what_to_write(train, how):
    with pytest.raises(RankError, match=r"flightsrv\.hf\.Trainer") as caught:
        train("torch", "transformers", 2, how=how)
    assert all(caught.value.args)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("how", ["prepared", "unprepared", "ours on a dataset", "by index"])
def test_other_ways_into_a_trainer_resume_in_a_later_epoch(train, how, size):
    folder, epochs = train("torch", "transformers", size, how=how)
    assert [set(flat(steps)) for steps in epochs.values()] == [set(range(ROWS))] * EPOCHS
    assert len({tuple(steps[0]) for steps in epochs.values()}) == EPOCHS
    _, resumed = train("torch", "transformers", size, how=how, resume=[folder, len(epochs[0]) + 2])
    assert resumed == {1: epochs[1][2:], 2: epochs[2]}


@pytest.mark.parametrize(
    ("arguments", "options"),
    [
        ({"gradient_accumulation_steps": 3}, {}),
        ({"max_steps": 30}, {"epoch": 5}),
        ({"max_steps": 30}, {"num_epochs": None}),
        ({"num_train_epochs": 2, "restore_callback_states_from_checkpoint": True}, {"num_epochs": 2}),
    ],
    ids=str,
)
def test_a_trainers_settings_keep_the_resume_exact(train, arguments, options):
    def steps(size=1, **more):
        folder, epochs = train("torch", "transformers", size, arguments=arguments, **options, **more)
        return folder, list(itertools.chain(*epochs.values()))

    (folder, whole), first = steps(), options.get("epoch", 0)
    assert whole == [step for epoch in range(first, first + 4) for step in expected("rows", 1, epoch)][: len(whole)]
    assert len(whole) == arguments.get("max_steps", 52 if "num_epochs" in options else 39)
    update, done = (7, 19) if "gradient_accumulation_steps" in arguments else (17, 17)
    assert steps(resume=[folder, update])[1] == whole[done:]
    on_two = steps(2, resume=[folder, update])[1]
    assert on_two[0] == sorted(whole[done] + whole[done + 1])
    if "max_steps" in arguments:
        assert len(on_two) == 13
    else:
        assert Counter(flat(whole[done:])) <= Counter(flat(on_two))


@pytest.mark.parametrize(("size", "rows"), [(1, 22), (2, 51), (3, 22), (3, 2)])
@pytest.mark.parametrize("options", [{}, {"batch_size": 4, "remainder": "exact"}, {"by_index": True}], ids=str)
def test_a_trainer_scores_each_row_once_and_predicts_in_order(ranks, tmp_path, size, rows, options):
    for scored, loss, predicted in ranks("torch", size).call("evaluated", folder=tmp_path, rows=rows, **options):
        assert (scored, predicted) == (rows, list(range(rows)))
        assert "by_index" in options or loss == pytest.approx((rows - 1) / 2)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    "how", ["labels", "transform", "collator", "stock by index", "trl", "trl transform", "trl by index"]
)
def test_a_language_model_gets_its_tokens_and_no_padding(ranks, tmp_path, how, size):
    lengths, seen = {row["id"] + 1: len(row["tokens"]) + 1 for row in source("rows")[0][:24]}, []
    for steps, loss in ranks("torch", size).call("language_model", folder=tmp_path, how=how):
        assert (len(steps), 0 < loss < 30) == (6 // size, True)
        for step in steps:
            for ids, mask, labels in zip(*step.values(), strict=True):
                length, padding = lengths[ids[0]], len(ids) - lengths[ids[0]]
                assert (mask, labels) == ([1] * length + [0] * padding, ids[:1] * length + [-100] * padding)
                seen.append(ids[0])
    assert sorted(seen) == sorted(lengths)


@pytest.mark.parametrize("how", ["plain", "transform", "collator", "trl"])
def test_packed_sequences_are_kept_apart(ranks, tmp_path, how):
    def run(**options):
        (result,) = ranks("torch", 1).call("language_model", folder=tmp_path, how=how, **options)
        return result

    (steps, packed), (_, padded) = run(pack={"column": "input_ids", "length": 32}, batch_size=24), run(batch_size=24)
    assert packed == pytest.approx(padded, rel=1e-4)
    ((ids, positions, labels),) = (flat_rows(step) for step in steps)
    assert labels == [token if position else -100 for token, position in zip(ids, positions, strict=True)]
    assert sorted(token for token, at in zip(ids, positions, strict=True) if token and not at) == list(range(1, 25))


@pytest.mark.parametrize(
    ("how", "options"),
    [
        ("plain", {"pack": {"column": "input_ids", "length": 12}, "batch_size": 4}),
        ("plain", {"batch_size": 5, "remainder": "mask"}),
        ("plain", {"pack": {"column": "input_ids", "length": 64}, "batch_size": 1}),  # three rows, so one is repeated
        ("plain", {"batch_size": 11, "padding_free": True}),
        ("trl", {"batch_size": 11, "padding_free": True}),
        ("trl", {"max_tokens": {"column": "input_ids", "budget": 16}}),
    ],
)
def test_a_causal_lm_has_one_evaluation_loss_on_any_ranks(ranks, tmp_path, how, options):
    ((_, expected),) = ranks("torch", 1).call("language_model", folder=tmp_path, how="plain", batch_size=24)
    results = ranks("torch", 2).call("language_model", folder=tmp_path, how=how, batch_format="causal_lm", **options)
    assert [loss for _, loss in results] == pytest.approx([expected] * 2, rel=1e-5)


@pytest.mark.parametrize(
    "options",
    [
        {},
        {"evaluates_first": True},
        {"rows": 23},  # so that one is repeated
        {"rows": 1},
        {"rows": 1, "padding_free": True},
        {"pack": {"column": "input_ids", "length": 64}},
    ],
    ids=str,
)
def test_two_ranks_report_the_loss_and_make_the_update_of_one(ranks, tmp_path, options):
    (wanted,) = ranks("torch", 1).call("one_update", folder=tmp_path, rows=options.get("rows", 24))
    for got in ranks("torch", 2).call("one_update", folder=tmp_path, **options):
        assert got == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize("how", ["by index", "loader", "collate_fn", "transform"])
def test_dpo_has_the_losses_and_the_update_that_trl_has_on_its_own_dataset(ranks, tmp_path, how, size):
    # The stock evaluation counts the pair that it repeats on two ranks, and by index that is ours too.
    (wanted,) = ranks("torch", 1).call("preferences", folder=tmp_path, how="datasets")
    if how == "by index":
        wanted[0] = ranks("torch", size).call("preferences", folder=tmp_path, how="datasets")[0][0]
    for got in ranks("torch", size).call("preferences", folder=tmp_path, how=how):
        assert got == pytest.approx(wanted, rel=1e-4)


@pytest.mark.parametrize(
    ("options", "remedy"),
    [
        ({"how": "untokenized"}, r"data\.tokenize"),
        ({"how": "by index", "arguments": {"precompute_ref_log_probs": True}}, "leave out precompute_ref_log_probs"),
        ({"pack": {"column": "chosen_ids", "length": 16}}, "leave out pack="),
        ({"max_tokens": {"column": "chosen_ids", "budget": 16}}, "use batch_size="),
        ({"remainder": "mask"}, "leave remainder= out"),
        ({"remainder": "exact"}, "leave remainder= out"),
    ],
    ids=str,
)
def test_dpo_refuses_what_it_would_get_wrong(ranks, tmp_path, options, remedy):
    with pytest.raises(RankError, match=remedy):
        ranks("torch", 2).call("preferences", folder=tmp_path, **{"how": "loader"} | options)


@pytest.mark.parametrize(("option", "remedy"), [("assistant_only_loss", r"data\.tokenize"), ("packing", "pack=")])
def test_trl_says_what_replaces_an_option_that_it_would_ignore(ranks, tmp_path, option, remedy):
    with pytest.raises(RankError, match=f"leave it out, .*{remedy}"):
        ranks("torch", 1).call("sft_with", folder=tmp_path, option=option)


def test_a_trainer_resumes_from_the_last_whole_checkpoint(train):
    folder, epochs = train("torch", "transformers", 1, arguments={"max_steps": 11})
    (folder / "checkpoint-11/trainer_state.json").unlink()
    (folder / "checkpoint-10/trainer_state.json").write_text('{"global_step": 10, ')
    assert train("torch", "transformers", 1, arguments={"max_steps": 11}, resume=[folder, None])[1] == {
        0: epochs[0][9:]
    }
    with pytest.raises(RankError, match=r"no whole checkpoint.*flightsrv\.hf\.last_checkpoint"):
        train("torch", "transformers", 1, resume=[folder / "missing", None])


def flat_rows(step):
    return [list(itertools.chain(*rows)) for rows in step.values()]


def test_a_trainer_refuses_a_mask_that_its_model_would_not_see(train):
    with pytest.raises(RankError, match="would train on the filler"):
        train("torch", "transformers", 1, remainder="mask")


def test_lightning_resumes_again_after_a_resume_from_an_epochs_last_batch(train):
    folder, _ = train("torch", "lightning", 1)
    folder, _ = train("torch", "lightning", 1, resume=[folder, 13])
    for done in (3, 12):
        _, epochs = train("torch", "lightning", 1, resume=[folder, 13 + done])
        assert epochs == {1: expected("rows", 1, 1)[done:], 2: expected("rows", 1, 2)}


def test_lightning_goes_on_where_max_steps_stopped_it(train):
    folder, _ = train("torch", "lightning", 1, trainer={"max_steps": 7, "max_epochs": -1})
    _, epochs = train("torch", "lightning", 1, trainer={"max_steps": 20, "max_epochs": -1}, resume=[folder, "epoch=0"])
    assert list(itertools.chain(*epochs.values())) == list(itertools.chain(*unbroken().values()))[7:20]


def test_lightning_overfits_the_same_batches(train):
    assert train("torch", "lightning", 1, trainer={"overfit_batches": 6})[1] == dict.fromkeys(
        range(EPOCHS), expected("rows", 1, 0)[:6]
    )


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(
    "options",
    [
        {},
        {"epoch": 4},
        {"trainer": {"limit_train_batches": 3}},
        {"trainer": {"reload_dataloaders_every_n_epochs": 1}},
        {"trainer": {"limit_train_batches": 3}, "num_epochs": None},
    ],
    ids=str,
)
def test_lightning_gives_each_epoch_its_order(train, size, options):
    limit, first = options.get("trainer", {}).get("limit_train_batches"), options.get("epoch", 0)
    want = {epoch: expected("rows", size, first + epoch)[:limit] for epoch in range(EPOCHS)}
    folder, epochs = train("torch", "lightning", size, **options)
    assert epochs == want
    for resume, done in [("epoch=0", 0), (len(want[0]), 0), (len(want[0]) + 2, 2)]:
        assert train("torch", "lightning", size, resume=[folder, resume], **options)[1] == {
            1: want[1][done:],
            2: want[2],
        }


@pytest.mark.parametrize("own_loader", [{}, {"num_workers": 2}], ids=str)
def test_lightning_resumes_a_loader_of_your_own_in_its_epoch(train, own_loader):
    folder, epochs = train("torch", "lightning", 1, own_loader=own_loader)
    assert epochs == unbroken()
    assert train("torch", "lightning", 1, own_loader=own_loader, resume=[folder, "epoch=0"])[1] == unbroken(1, [1, 2])


@pytest.mark.parametrize("size", [1, 2])
@pytest.mark.parametrize(("num_epochs", "limit"), [(None, None), (1, None), (1, 6), (None, 6)])
def test_lightning_resumes_a_run_of_so_many_steps(train, size, num_epochs, limit):
    def steps(**more):
        trainer = {"max_steps": 18, "max_epochs": -1, "limit_train_batches": limit}
        folder, epochs = train("torch", "lightning", size, num_epochs=num_epochs, trainer=trainer, **more)
        return folder, list(itertools.chain(*epochs.values()))

    folder, whole = steps()
    assert whole == [step for epoch in unbroken(size).values() for step in epoch[:limit]][:18]
    for done in (1, 7, 12, 13, 15):
        assert steps(resume=[folder, done])[1] == whole[done:]
    if num_epochs or limit:  # Lightning then skips the number of an epoch, and the next resume must not mind
        done = len(expected("rows", size, 0)[:limit])
        folder, rest = steps(resume=[folder, "epoch=0"])
        assert rest == whole[done:]
        assert steps(resume=[folder, done + 2])[1] == whole[done + 2 :]


def test_lightning_repeats_no_order_if_its_epochs_are_longer_than_the_loaders(train):
    options = {"num_epochs": None, "trainer": {"limit_train_batches": 15}}
    folder, epochs = train("torch", "lightning", 1, **options)
    assert epochs == {n: expected("rows", 1, 2 * n) + expected("rows", 1, 2 * n + 1)[:2] for n in range(EPOCHS)}
    assert train("torch", "lightning", 1, resume=[folder, "epoch=0"], **options)[1] == {1: epochs[1], 2: epochs[2]}


def test_lightning_predicts_each_row_once(ranks):
    assert flat(itertools.chain(*ranks("torch", 2).call("lightning_predictions"))) == list(range(ROWS))


@pytest.mark.parametrize("kind", ["rows", "mixed and packed"])
@pytest.mark.parametrize("name", ["JAX", "Keras"])
def test_each_row_once_in_equal_steps_and_an_exact_resume_on_jax(train, name, kind):
    check_trainer(train, name, kind, *TRAINERS[name])


@pytest.mark.parametrize(
    ("program", "size", "cause"),
    [("sharded_again", 2, "auto_shard_dataset=False"), ("wide_ids", 1, "2147483648, which JAX would change")],
)
def test_keras_on_jax_loses_no_row_and_no_bit(ranks, program, size, cause):
    with pytest.raises(RankError, match=cause):
        ranks("jax", size).call(program)


def test_a_reader_from_before_jax_started_takes_its_shard(ranks):
    first, second = ranks("jax", 2).call("early_reader")
    assert [sorted(a + b) for a, b in zip(first, second, strict=True)] == expected("rows", 2, 0)


@pytest.mark.parametrize("loader", [False, True])
@pytest.mark.parametrize("job", ["jax", "keras on torch", "keras on tensorflow"])
def test_keras_on_each_backend(train, job, loader):
    def fit(**options):
        return train(job, "keras", 1, loader=loader, **options)

    check_trainer(train, "Keras", "rows", job, "keras", {"loader": loader}, sizes=[1])
    assert fit(callback=None)[1] == unbroken()
    assert fit(callback="epochs", fit={"initial_epoch": 2})[1] == unbroken(1, [2])
    folder, _ = fit(callback="Keras's backup")
    assert fit(callback="Keras's backup", resume=[folder, 15])[1] == unbroken(1, [1, 2])

    whole = list(itertools.chain(*unbroken().values()))
    endless = {"num_epochs": None, "fit": {"steps_per_epoch": 10, "initial_epoch": 1}}
    assert fit(callback="epochs", **endless)[1] == {1: whole[10:20], 2: whole[20:30]}


@pytest.mark.parametrize(
    "options",
    [
        {"derive": "repeat", "fit": {"steps_per_epoch": 12}},
        {"derive": "repeat", "fit": {"steps_per_epoch": 13}},
        {"derive": "repeat", "fit": {"steps_per_epoch": 20}},
        {"compile": {"steps_per_execution": 3}},
    ],
    ids=str,
)
def test_keras_resumes_twice_however_it_steps(train, options):
    def fit(**more):
        folder, epochs = train("keras on tensorflow", "keras", 1, **options, **more)
        return folder, list(itertools.chain(*epochs.values()))

    folder, whole = fit()
    batches = [step for epoch in range(9) for step in expected("rows", 1, epoch)]
    assert flat(whole) == flat(batches[: len(whole)] if "fit" in options else batches[: 13 * EPOCHS])
    for done in (4, 6):
        (folder, rest), whole = fit(resume=[folder, done]), whole[done:]
        if "fit" in options:  # Keras gives the first epoch all its steps again
            assert rest[: len(whole)] == whole
        else:
            assert flat(rest) == flat(whole)
        whole = rest


def test_keras_saves_no_place_that_it_cannot_know(train):
    _, epochs = train("keras on tensorflow", "keras", 1, derive="take", callback="epochs")
    assert epochs == {epoch: steps[:8] for epoch, steps in unbroken().items()}
    with pytest.raises(RankError, match="leave out take"):
        train("keras on tensorflow", "keras", 1, derive="take")


def test_tf_distribute_keeps_each_workers_batches_whole(ranks):
    for how in ("detected", "given shard", "from function", "derived"):
        (cardinality, first), (_, second) = ranks("tf.distribute", 2).call("distributed", how=how)
        assert first[0] != first[1]
        for mine, theirs in zip(first, second, strict=True):
            assert flat(mine + theirs) == list(range(160))
            if how == "derived":  # TensorFlow halves its batches, so its length must not be known
                assert cardinality < 0
            else:
                assert [len(ids) for ids in mine] == [len(ids) for ids in theirs] == [8] * cardinality == [8] * 10


def test_ray_gives_each_trainer_its_shard_runs_a_map_and_is_a_source(tmp_path):
    """Ray listens on every address, so it runs in a network namespace that has only loopback."""
    # Without this file, Ray asks the clouds' metadata services where it runs, even if it reports nothing.
    (tmp_path / "ray_bootstrap_config.yaml").write_text("provider: {type: local}")
    settings = {"HOME": tmp_path, "FLIGHTSRV_CACHE": tmp_path / "cache", "RAY_USAGE_STATS_ENABLED": "0"}
    settings |= {"RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0"}  # so that it takes loopback for its address
    (recipe,) = (text for _, text in snippets(ROOT / "docs/pieces.md") if "import ray" in text)
    (tmp_path / "recipe.py").write_text(recipe)
    command = ["unshare", "--map-root-user", "--net", sys.executable, PROGRAMS / "ray_program.py", tmp_path]
    subprocess.run(command, env=os.environ | settings, check=True)
    first, second = (json.loads((tmp_path / f"rank{rank}").read_text()) for rank in range(2))
    assert [sorted(a + b) for a, b in zip(first, second, strict=True)] == expected("rows", 2, 0)
    mapped = json.loads((tmp_path / "mapped").read_text())
    assert [(row["id"], row["inverse"]) for row in mapped] == [(i, 1 / (i - 30)) for i in range(49) if i != 30]
    assert len({row["task"] for row in mapped}) == 5
    converted = [{"n": n, "x": [[n, n], [n, n]], "double": 2 * n} for n in range(12)]
    assert json.loads((tmp_path / "converted").read_text()) == [True, converted]
    written = flightsrv.make_converter(tmp_path / "days")  # Ray has a tensor type of its own
    assert [row["x"].tolist() for row in written] == [row["x"] for row in converted]
