import warnings

import numpy as np
import pandas as pd
import pytest
from samples import NULLS, add_double, take

from flightsrv import InputError, TransformSpec, make_converter


def forms(reader):
    return {name: (field.dtype, field.shape) for name, field in reader.schema.items()}


def reshape(batch):
    return {"id": batch["id"], "flat": batch["x"].reshape(-1, 6), "wide": batch["tokens"][:, :, None] * 0.5}


def test_fields_are_deduced_from_a_func_alone(numbers, recwarn):
    reader = numbers.make_reader(transform=TransformSpec(reshape))
    assert forms(reader) == {"id": ("int64", ()), "flat": ("float32", (6,)), "wide": ("float64", (None, 1))}
    assert all(list(batch) == ["id", "flat", "wide"] for batch in reader)
    assert not recwarn


@pytest.mark.parametrize(
    ("spec", "expected"),
    [
        (TransformSpec(removed_fields=["tokens", "x"]), {"id": ("int64", ())}),
        (TransformSpec(selected_fields=["x", "id"]), {"x": ("float32", (2, 3)), "id": ("int64", ())}),
        (TransformSpec(add_double, selected_fields=["double"]), {"double": ("int64", ())}),
        (
            TransformSpec(add_double, [("double", np.int64, (), False)], ["id", "tokens"]),
            {"x": ("float32", (2, 3)), "double": ("int64", ())},
        ),
        (
            TransformSpec(lambda b: {"id": b["id"].astype(str)}, [("id", np.str_, (), False)], selected_fields=["id"]),
            {"id": ("object", ())},
        ),
        (TransformSpec(lambda b: pd.DataFrame({"id": b["id"]})), {"id": ("int64", ())}),
    ],
)
def test_the_schema_is_that_after_the_transform(numbers, recwarn, spec, expected):
    reader = numbers.make_reader(transform=spec)
    assert list(forms(reader).items()) == list(expected.items())
    assert [list(batch) for batch in reader] == [list(expected)] * 4
    assert not recwarn


def test_a_removed_column_is_not_read():
    (batch,) = make_converter(NULLS).make_reader(transform=TransformSpec(removed_fields=["count"]))
    assert list(batch) == ["score", "word"]


def test_the_mask_survives_a_selection_and_a_function(numbers):
    (batch,) = take(numbers.make_reader(remainder="mask", transform=TransformSpec(selected_fields=["id"])), 1)
    assert list(batch) == ["id", "_valid"]
    reader = numbers.make_reader(remainder="mask", transform=reshape, features="flat", label="id")
    assert sum(weight.sum() for _, _, weight in reader) == 103


def test_a_difference_is_one_warning_that_lists_it_all(numbers):
    spec = TransformSpec(reshape, [("flat", np.float32, (7,), False)], ["tokens"])
    reader = numbers.make_reader(transform=spec)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        assert [list(batch) for batch in [*reader, *reader]] == [["id", "flat", "wide"]] * 8
    (warning,) = caught
    assert (
        "(missing: 'x'; extra: 'wide' is float64 (32, 4, 1); "
        "mismatched: 'flat' is float32 (32, 6), not float32 (None, 7))"
    ) in str(warning.message)


def test_a_plain_function_may_return_anything_but_has_no_schema(numbers):
    reader = numbers.make_reader(transform=lambda batch: len(batch["id"]))
    assert list(reader) == [32, 32, 32, 7]
    with pytest.raises(InputError, match=r"plain function.*TransformSpec"):
        _ = reader.schema


def test_transform_spec_is_a_deprecated_name(numbers):
    with pytest.warns(DeprecationWarning, match="pass the same value as transform=") as caught:
        reader = numbers.make_reader(transform_spec=TransformSpec(selected_fields=["id"]))
    assert (list(reader.schema), caught[0].filename) == (["id"], __file__)


def test_one_namedtuple_class_is_reused(numbers):
    readers = [numbers.make_reader(namedtuples=True, transform=add_double, num_epochs=2) for _ in range(2)]
    assert len({type(batch) for reader in readers for batch in reader}) == 1


@pytest.mark.parametrize(
    ("make", "message"),
    [
        (lambda: TransformSpec(removed_fields=["x"], selected_fields=["id"]), "exclude each other"),
        (lambda: TransformSpec(removed_fields=["token"]), "did you mean 'tokens'"),
        (lambda: TransformSpec(selected_fields=["y"]), "selected_fields names 'y'"),
        (lambda: TransformSpec(selected_fields=[]), "leaves no field"),
        (lambda: TransformSpec(edit_fields=[("y", int, (), False)]), "there is no func"),
        (lambda: TransformSpec(add_double, [("y", "real", (), False)]), r"write \(name, numpy_dtype"),
        (lambda: TransformSpec(lambda batch: None), "returned a NoneType"),
        (lambda: lambda batch: None, "returned None"),
        (lambda: "add_double", "must be a function"),
    ],
)
def test_a_bad_transform_is_explained(numbers, make, message):
    with pytest.raises(InputError, match=message):
        list(numbers.make_reader(transform=make()))
