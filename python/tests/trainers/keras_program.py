"""Programs for Keras on any backend, for JAX and for tf.distribute."""

import gc
import json
import os
import shutil
from pathlib import Path

import numpy as np
from common import EPOCHS, IDS, dataset, ids_in, source

import flightsrv

SIZE, RANK = int(os.environ.get("TEST_PROCESSES", 1)), int(os.environ.get("TEST_PROCESS", 0))
made_early = dataset().make_reader(batch_size=4)
if SIZE > 1:
    import jax as _jax

    address = os.environ["TEST_COORDINATOR"]
    _jax.distributed.initialize(
        address, SIZE, RANK, coordinator_bind_address=address, cluster_detection_method="deactivate"
    )
if "TF_CONFIG" in os.environ:
    import tensorflow as tf

    strategy = tf.distribute.MultiWorkerMirroredStrategy()


def sharded_again():
    import keras

    keras.distribution.set_distribution(keras.distribution.DataParallel())
    try:
        dataset().make_tf_dataset()
    finally:
        keras.distribution.set_distribution(None)


def wide_ids():
    import keras

    model = keras.Sequential([keras.Input([], dtype="int64"), keras.layers.Identity()])
    model.predict(flightsrv.make_converter({"id": [2**31]}).make_tf_dataset(features="id", shuffle=False))


def jax(folder, resume=None, kind="rows"):
    from jax.experimental import multihost_utils

    data, options = source(kind)
    reader, steps = data.make_reader(**options), []
    if resume:
        reader.load_state_dict(json.loads(Path(resume[0], str(resume[1])).read_text()))
    for epoch in range(reader.epoch, EPOCHS):
        for batch in reader:
            multihost_utils.process_allgather(batch["x"].sum(0))
            steps.append((epoch, ids_in(batch["x"])))
            if RANK == 0:
                Path(folder, str(len(steps))).write_text(json.dumps(reader.state_dict()))
    return steps


def early_reader():
    return [batch["id"].tolist() for batch in made_early]


def keras(
    folder, resume=None, kind="rows", loader=False, callback="backup", fit=None, compile=None, derive="", **options
):
    """The model's bias counts how often each row is trained on, so a step has the ids of all ranks."""
    import keras

    if SIZE > 1:
        keras.distribution.set_distribution(keras.distribution.DataParallel(auto_shard_dataset=False))
    (data, defaults), steps, backup = source(kind), [], Path(folder, f"backup{RANK}")
    make = data.make_torch_dataloader if loader else data.make_tf_dataset
    batches = make(features="x", label="y", **defaults | options)
    model = keras.Sequential([keras.Input([IDS]), keras.layers.Dense(IDS, kernel_initializer="zeros")])

    class Count(keras.losses.Loss):
        def call(self, y, predicted):
            return -keras.ops.sum(y * predicted, axis=1)

    model.compile(keras.optimizers.SGD(1.0), Count(reduction="sum"), **compile or {})

    class Record(keras.callbacks.Callback):
        def on_epoch_begin(self, epoch, logs):
            gc.collect(0 if not derive else 2)  # what a derived dataset needs must outlive this
            self.epoch, self.before = epoch, self.model.get_weights()[1]

        def on_train_batch_end(self, batch, logs):
            bias = self.model.get_weights()[1]
            steps.append((self.epoch, np.repeat(range(IDS), (bias - self.before).round().astype(int)).tolist()))
            self.before = bias
            if RANK == 0 and backup.exists():
                shutil.copytree(backup, Path(folder, str(len(steps))))

    if resume:
        shutil.copytree(Path(resume[0], str(resume[1])), backup)
    callbacks = {
        "backup": lambda: [flightsrv.keras.BackupAndRestore(batches, backup, save_freq=1)],
        "Keras's backup": lambda: [keras.callbacks.BackupAndRestore(str(backup)), flightsrv.keras.Callback(batches)],
        "epochs": lambda: [flightsrv.keras.Callback(batches)],
        None: list,
    }[callback]()
    derived = batches.repeat().prefetch(2) if derive == "repeat" else batches.take(8) if derive else batches
    model.fit(derived, callbacks=[*callbacks, Record()], shuffle=False, verbose=0, **{"epochs": EPOCHS} | (fit or {}))
    return steps


def distributed(how, **options):
    """Returns the cardinality, and this worker's ids in each step of two epochs."""
    if how == "given shard":
        options |= {"shard": strategy.cluster_resolver.task_id, "shards": 2}
    batches = dataset(160).make_tf_dataset(batch_size=8, columns="id", **options)
    batches = batches.map(lambda batch: batch) if how == "derived" else batches
    if how == "from function":
        spread = strategy.distribute_datasets_from_function(lambda _: batches)
    else:
        spread = strategy.experimental_distribute_dataset(batches)
    epochs = [[strategy.experimental_local_results(b["id"])[0].numpy().tolist() for b in spread] for _ in range(2)]
    return int(batches.cardinality()), epochs
