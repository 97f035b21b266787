"""What is public is promised. A line may be added to surface.txt, or gain a keyword, but none may go."""

import importlib
import inspect
import pkgutil
import re
from pathlib import Path

import flightsrv
from flightsrv._petastorm_options import Arguments
from flightsrv._reading import Reading

PROTOCOLS = ("__enter__", "__getitem__", "__iter__", "__len__", "__next__")
MADE_BY_US = ("Converter", "Mixture", "Reader", "SparkDatasetConverter")


def parameters(function):
    signature = inspect.signature(function)
    plain = [p.replace(annotation=p.empty) for p in signature.parameters.values() if p.name != "self"]
    return re.sub(r" at 0x\w+", "", str(inspect.Signature(plain)))


def exports(module):
    for name in module.__all__:
        value, line = getattr(module, name), f"{module.__name__}.{name}"
        if isinstance(value, type) and issubclass(value, Exception):
            yield f"{line} < {', '.join(base.__name__ for base in value.__bases__)}"
        else:
            yield line + parameters(value) if callable(value) and name not in MADE_BY_US else line


def members(label, value, inherited=()):
    """Leaves out what a framework's class gives it."""
    ours = [kind for kind in type(value).__mro__ if kind.__module__.startswith("flightsrv")]
    names = {name for kind in ours for name in vars(kind)} | set(getattr(value, "__dict__", ())) - set(inherited)
    for name in sorted(name for name in names if name in PROTOCOLS or not name.startswith("_")):
        member = inspect.getattr_static(value, name)
        is_method = inspect.isfunction(member) and name not in PROTOCOLS
        yield f"{label}: {name}{parameters(member) if is_method else ''}"


def surface(data):
    import keras
    from torch.utils.data import DataLoader

    public = [f"flightsrv.{m.name}" for m in pkgutil.iter_modules(flightsrv.__path__) if not m.name.startswith("_")]
    for name in ["flightsrv", *public]:
        yield from exports(importlib.import_module(name))
    yield f"**reading: {', '.join(Reading.__annotations__)}"
    yield f"**arguments: {parameters(Arguments)}"

    spark = flightsrv.spark.SparkDatasetConverter(data._server, data._description)
    rows, dataset = flightsrv.make_batch_reader(data.file_urls), data.make_torch_dataset()
    (batch,) = data.make_reader(batch_size=len(data), layout={"tokens": "ragged", "x": "sparse"})
    for label, value in {
        "Converter": data,
        "Mixture": flightsrv.mix({data: 1}),
        "SparkDatasetConverter": spark,
        "Schema": data.schema,
        "Field": data.schema["id"],
        "Ragged": batch["tokens"],
        "Sparse": batch["x"],
        "TLS": flightsrv.TLS(),
        "TransformSpec": flightsrv.TransformSpec(),
        "Error": flightsrv.InputError(),
        "Reader": data.make_reader(),
        "iter(Reader)": iter(data.make_reader()),
        "make_torch_dataset()": dataset,
        "iter(make_torch_dataset())": iter(dataset),
        "make_tf_dataset()": data.make_tf_dataset(),
        "keras.Callback": flightsrv.keras.Callback(dataset),
        "make_batch_reader()": rows,
        "in_set()": flightsrv.predicates.in_set([], "id"),
        "DataLoader": flightsrv.pytorch.DataLoader(rows),
        "BatchedDataLoader": flightsrv.pytorch.BatchedDataLoader(rows),
        "make_petastorm_dataset()": flightsrv.tf_utils.make_petastorm_dataset(rows),
        "a data_loader_fn's loader": spark.make_torch_dataloader(data_loader_fn=dict),
    }.items():
        yield from members(label, value, vars(keras.callbacks.Callback()))
    yield from members("make_torch_dataloader()", data.make_torch_dataloader(), vars(DataLoader(dataset)))


def test_the_public_names_and_signatures(numbers, tmp_path):
    found = "".join(f"{line}\n" for line in surface(numbers))
    (tmp_path / "surface.txt").write_text(found)
    assert found == Path(__file__).with_name("surface.txt").read_text(), f"this run's is in {tmp_path}"
