"""Classes and features mean the same to the readers of one model."""

import json
import pickle
from decimal import Decimal

import numpy as np
import pytest
from harness import encode

import flightsrv
from flightsrv import Classes, InputError, TransformSpec, make_converter

ENCODE = {"transforms": {"encode": "city"}, "shuffle": False}
CONCAT = {"label": "y", "concat": True, "shuffle": False}


def cities(*names, **columns):
    return make_converter({"city": list(names), **columns})


def column(reader, name="city"):
    return [value for batch in reader for value in batch[name].tolist()]


def pets(folder, *kinds):
    for kind in kinds:
        (folder / kind).mkdir(parents=True)
        (folder / kind / "0.png").write_bytes(encode(np.full((1, 1), len(kind), np.uint8)))
    return make_converter(folder, name=f"{folder.parent.parent.name}-{folder.parent.name}"[-30:])


@pytest.mark.parametrize(
    ("train", "test", "cause"),
    [
        (["Bern", "Oslo", "Rome"], ["Rome", "Bern"], "1 stands for 'Rome' here, and for 'Oslo' there"),
        ([30, 10, 20], [30, 10], "1 stands for 30 here, and for 20 there"),
    ],
)
def test_classes_that_differ_need_like(train, test, cause):
    train, test = cities(*train).make_reader(**ENCODE), cities(*test)
    with pytest.raises(InputError, match=f"classes of 'city' differently: {cause}.* like=the_other_reader"):
        test.make_reader(**ENCODE)
    assert column(test.make_reader(**ENCODE, like=False)) == [1, 0]
    assert column(test.make_reader(**ENCODE, like=train)) == [2, 0]
    train.close()
    assert column(test.make_reader(**ENCODE)) == [1, 0]


def test_readers_that_agree_or_are_unrelated_need_nothing():
    data = cities("Bern", "Oslo", "Rome", "Rome", id=range(4))
    readers = [
        view.make_reader(**ENCODE)
        for view in (data, *data.split([0.5, 0.5]), data.filter("city == 'Rome'"), cities("Bern"), cities("x", "y"))
    ]
    readers.append(cities("Rome", size=[1]).make_reader(**ENCODE))
    assert [column(reader) for reader in readers[3:]] == [[2, 2], [0], [0, 1], [0]]
    with pytest.raises(InputError, match="differently"):  # a view too may be given other classes
        data.filter("id > 0").make_reader(transforms={"encode": {"city": ["Rome", "Oslo"]}})


def test_stored_classes_are_numbered_anew(tmp_path):
    options = {"columns": "label", "shuffle": False}
    train = pets(tmp_path / "a" / "pets", "ant", "bee", "cat").make_reader(**options)
    val = pets(tmp_path / "b" / "pets", "ant", "cat")
    for transforms in (None, {"cast": {"label": "float32"}}):
        with pytest.raises(InputError, match="1 stands for 'cat' here, and for 'bee' there"):
            val.make_reader(**options, transforms=transforms)
        assert column(val.make_reader(**options, transforms=transforms, like=train), "label") == [0, 2]
    assert val.make_reader(**options, like=train).schema["label"] == train.schema["label"]
    assert column(val.make_reader(**options, filter="label == 'cat'", like=train), "label") == [2]

    named = make_converter({"label": ["cat", "bee"]})
    assert column(named.make_reader(**options, transforms={"encode": "label"}, like=train), "label") == [2, 1]


@pytest.mark.frameworks
def test_like_takes_a_reader_of_any_kind():
    from torch.utils.data import DataLoader

    train, test = cities("Bern", "Oslo", "Rome"), cities("Rome")
    models = train.make_tf_dataset(**ENCODE), DataLoader(train.make_torch_dataset(**ENCODE), batch_size=None)
    for model in (*models, pickle.loads(pickle.dumps(train.make_reader(**ENCODE)))):
        assert column(test.make_torch_dataloader(**ENCODE, like=model)) == [2]
    with pytest.raises(InputError, match="give like= to make_converter"):
        test.make_reader(like=train)


def test_a_list_of_items_shares_the_numbers_of_a_column():
    options = {"transforms": {"encode": {"item": None, "history": {"column": "item"}}}, "shuffle": False}
    train = make_converter({"item": [30, 10, 20], "history": [[10], [20], [30]]}).make_reader(**options)
    test = make_converter({"item": [30], "history": [[20]]}).make_reader(**options, like=train)
    assert (column(train, "history"), column(test, "item"), column(test, "history")) == ([[0], [1], [2]], [2], [[1]])


def test_classes_stay_when_their_datasets_name_moves():
    make_converter({"city": ["Bern", "Oslo"]}, name="all-cities")
    reader = cities("Oslo").make_reader(transforms={"encode": {"city": {"datasets": ["all-cities"]}}})
    make_converter({"city": ["Oslo", "Rome"]}, name="all-cities")
    assert column(reader) == [1]


def test_like_reaches_another_cache(tmp_path):
    train = cities("Bern", "Oslo", "Rome").make_reader(**ENCODE)
    assert column(make_converter({"city": ["Rome"]}, cache=tmp_path).make_reader(**ENCODE, like=train)) == [2]


@pytest.mark.parametrize("transform", [None, TransformSpec(dict), dict])
def test_features_in_another_order_need_like(transform):
    options = CONCAT | {"transform": transform}
    with make_converter({"a": [1.5], "b": [2], "y": [0.0]}).make_reader(**options) as train:
        test = make_converter({"b": [20.5], "a": [10], "y": [1]})
        with pytest.raises(InputError, match=r"feature 0 is 'b' here, and 'a' there.* like="):
            test.make_reader(**options)
        ((x, y),) = test.make_reader(**options, like=train)
        assert (x.tolist(), y.dtype) == ([[10, 20.5]], np.float64)
        assert next(iter(test.make_reader(**options, like=False)))[0].tolist() == [[20.5, 10]]
        assert next(iter(test.make_reader(**options, features=["a", "b"])))[0].tolist() == [[10, 20.5]]

        (x,) = make_converter({"id": [7], "b": [2], "a": [1]}).make_reader(concat=True, like=train)
        assert x.tolist() == [[1, 2]]
        with pytest.raises(InputError, match="joins 2 values of 'a', and the one in like= joins 1"):
            make_converter({"a": [[1, 1]], "b": [2]}).make_reader(concat=True, like=train)


def test_a_state_is_refused_under_other_numbers():
    train, test = cities("Bern", "Oslo", "Rome").make_reader(**ENCODE), cities("Rome", "Bern")
    reader = test.make_reader(**ENCODE, batch_size=1, like=train)
    next(iter(reader))
    state = json.loads(json.dumps(reader.state_dict()))
    with pytest.raises(InputError, match="had other numbers"):
        test.make_reader(**ENCODE, like=False).load_state_dict(state)
    resumed = flightsrv.open(state).make_reader(**ENCODE, like=train)
    resumed.load_state_dict(state)
    assert column(resumed) == [0]


@pytest.mark.parametrize(("id", "shape"), [(2**24 + 1, ()), (-(2**24) - 1, (2,)), (2**63 - 1, ())])
def test_concat_rounds_no_integer(id, shape):
    data = make_converter({"id": np.full((1, *shape), id), "x": [0.1], "big": [2**30]})
    options = {"features": ["id", "x", "big"], "concat": True}
    with pytest.raises(InputError, match=rf"the {id} of 'id' would become .* transforms={{'encode': 'id'}}"):
        list(data.make_reader(**options))
    (x,) = data.make_reader(**options, transforms={"encode": "id"})
    assert x[0, [0, -2, -1]].tolist() == [0, np.float32(0.1), 2**30]
    if abs(id) < 2**53:
        (x,) = data.make_reader(**options, transforms={"cast": {"id": "float64"}})
        assert x[0, 0] == np.float32(id)


def test_concat_turns_no_float_into_infinity():
    with pytest.raises(InputError, match="1e\\+300 of 'x' would become inf"):
        list(make_converter({"x": [1e300, np.inf]}).make_reader(features="x", concat=True))


JAX_PROGRAM = """
import jax
numbers = [jax.numpy.asarray(batch["id"]).tolist() for batch in data.make_reader(shuffle=False, **options)]
"""


@pytest.mark.frameworks
def test_jax_gets_no_integer_that_it_would_change():
    import jax

    data = make_converter({"id": [2**31 - 1, 2**31]})

    def read(**options):
        exec(JAX_PROGRAM, scope := {"data": data, "options": options})
        return scope["numbers"]

    with pytest.raises(InputError, match=r"'id' holds 2147483648, which JAX would change.*jax_enable_x64"):
        read()
    assert read(transforms={"encode": "id"}) == [[0, 1]]
    with jax.enable_x64(True):
        assert read() == [[2**31 - 1, 2**31]]
    assert column(data.make_reader(shuffle=False), "id") == [2**31 - 1, 2**31]  # this module does not import JAX


@pytest.mark.frameworks
def test_a_whole_decimal_is_not_rounded_for_a_tensor():
    data = make_converter({"id": [Decimal(2**53 + 1)]})
    with pytest.raises(InputError, match=f"the decimal {2**53 + 1} would become {2**53}"):
        list(data.make_torch_dataloader())
    assert column(data.make_torch_dataloader(transforms={"cast": {"id": "int64"}}), "id") == [2**53 + 1]


@pytest.mark.parametrize("kind", [str, int])
@pytest.mark.parametrize("fill", ["before", "after", "reader"])
@pytest.mark.parametrize("count", [5, 150_000])
def test_exported_classes_give_the_readers_numbers(tmp_path, kind, fill, count):
    known = [kind(id) for id in (np.random.default_rng(count).permutation(count) * 7 - 9).tolist()]
    rows = [known[3], None, kind(1), known[0]]
    encoding = {"encode": {"city": {"unseen": "next"}}}
    options = {
        "before": {"transforms": [{"fill_nulls": {"city": kind(0)}}, encoding]},
        "after": {"transforms": [encoding, {"fill_nulls": {"city": -1}}]},
        "reader": {"transforms": [encoding], "fill_nulls": {"city": -1}},
    }[fill] | {"shuffle": False, "batch_size": None}
    classes = sorted(known + [kind(0)] * (fill == "before"))
    null = classes.index(kind(0)) if fill == "before" else -1
    expected = [classes.index(known[3]), null, len(classes), classes.index(known[0])]

    with cities(*known).make_reader(**options) as train, cities(*rows).make_reader(**options, like=train) as test:
        assert column(test) == expected
        assert len(train.schema["city"].classes) == len(classes)
        assert len(json.dumps([test.request, test.state_dict()])) < 2000 < 10_000 - len(pickle.dumps(test))
        train.classes["city"].save(tmp_path / "city.parquet")

    loaded = Classes.load(tmp_path / "city.parquet")
    assert list(loaded) == classes
    assert [loaded.encode(value) for value in rows] == pickle.loads(pickle.dumps(loaded)).encode(rows) == expected
    elsewhere = make_converter({"city": rows}, cache=tmp_path / "cache")
    with elsewhere.make_reader(transforms={"encode": {"city": loaded}}, shuffle=False) as imported:
        assert column(imported) == expected
        assert len(json.dumps(imported.request)) < 2000


def test_many_listed_classes_keep_their_order():
    classes = np.random.default_rng(0).permutation(200_000)
    reader = cities(*classes[[5, 199_999]].tolist()).make_reader(
        transforms={"encode": {"city": classes}}, shuffle=False
    )
    assert (column(reader), reader.classes["city"][:3]) == ([5, 199_999], classes[:3].tolist())
    with pytest.raises(InputError, match="listed twice"):
        cities(1).make_reader(transforms={"encode": {"city": [*classes, 0]}})


def test_an_unseen_value_is_an_error_unless_it_has_a_number():
    train, test = cities("Bern", "Oslo").make_reader(**ENCODE), cities("Oslo", "Lima")
    with pytest.raises(InputError, match=r'"Lima", which is not among its classes.*{"unseen": "next"}'):
        list(test.make_reader(**ENCODE, like=train))
    assert column(test.make_reader(transforms={"encode": {"city": {"unseen": "next"}}}, shuffle=False, like=train)) == [
        1,
        2,
    ]
    with pytest.raises(InputError, match='with the same "types"'):
        cities(7).make_reader(**ENCODE, like=train)
    for value, cause in [("Lima", "not among the classes"), (7, "the classes are text")]:
        with pytest.raises(InputError, match=cause):
            train.classes["city"].encode(value)
