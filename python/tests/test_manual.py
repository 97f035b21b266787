"""Runs the snippets of the README and the docs. Each test is named for its page."""

import importlib
import io
import json
import os
import pkgutil
import re
import sqlite3
import tarfile
from pathlib import Path

import numpy as np
import postgres
import pyarrow as pa
import pyarrow.flight as flight
import pyarrow.parquet as pq
import pytest
from certificates import Certificates
from harness import ROOT, Server, ask, encode, run, shard_table, warm, write_shards
from layouts import content, write
from manual import PAGES, Page, snippets
from PIL import Image
from sites import Hub, Site

import flightsrv

DEFAULT_URI = "grpc://127.0.0.1:8815"
MODULE = (ROOT / "go.mod").read_text().split()[1]
# test_spark.py runs the first two, test_audio_video_reader.py the third, and test_piece_recipes.py the fourth.
# The last takes an hour.
ELSEWHERE = {"spark", "petastorm", "audio-video", "pieces", "benchmarks"}


@pytest.fixture
def page(request, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    with Page(request.node.name.removeprefix("test_").replace("_", "-")) as page:
        yield page


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("FLIGHTSRV_CACHE", str(tmp_path / "cache"))
    return tmp_path / "cache"


@pytest.fixture
def frame():
    labels = np.arange(300) % 10
    return {"pixels": np.eye(64)[labels], "label": labels}


def test_no_page_is_left_out():
    tested = {name.removeprefix("test_").replace("_", "-") for name in globals()}
    assert {path.stem for path in PAGES if snippets(path)} - tested == ELSEWHERE


def test_the_manual_shows_every_public_name():
    manual = "".join(path.read_text() for path in PAGES if path.parent.name == "docs")
    modules = [f"flightsrv.{m.name}" for m in pkgutil.iter_modules(flightsrv.__path__) if not m.name.startswith("_")]
    names = {name for module in ["flightsrv", *modules] for name in importlib.import_module(module).__all__}
    assert {name for name in names if not re.search(rf"\b{name}\b", manual)} == set()


def test_README(page, cache, frame, monkeypatch):
    import keras

    monkeypatch.setenv("CGO_ENABLED", "0")  # as make builds, so nothing is compiled twice
    monkeypatch.setenv("GOFLAGS", "-trimpath")
    uri = page.serve({"make test": ""}, cwd=ROOT)
    assert page.text("sh") == f"pip install git+https://{MODULE}\n"  # test_packaging.py installs from a copy

    model = keras.Sequential([keras.layers.Dense(10, "softmax")])
    model.compile("sgd", "sparse_categorical_crossentropy")
    page.python(frame=frame, model=model)
    assert model.optimizer.iterations == 5 * 10

    assert page.python({DEFAULT_URI: uri})["pixels"].shape == (28, 8, 8)


def test_python(page, frame):
    data = page.python(frame=frame)["data"]
    assert (data.schema["pixels"].dtype, data.schema["pixels"].shape) == ("float32", (8, 8, 1))
    assert page.python(flightsrv=flightsrv, data=data)["shapes"] == {"pixels": (8, 8, 1), "label": ()}


def test_map(page, cache):
    import torch

    texts = ["good", "not so good", "", "a b c d"]
    Path("reviews.jsonl").write_text("".join(json.dumps({"text": text}) + "\n" for text in texts))
    names = page.python()
    assert [row["words"] for row in names["long"]] == [3, 4]
    assert [row["word"] for row in page.python(data=names["data"])["words"]] == " ".join(texts).split()
    photos, model = flightsrv.make_converter({"image": np.ones((3, 2), np.float32)}), torch.nn.Linear(2, 5)
    embedded = page.python(photos=photos, model=model)["embedded"]
    np.testing.assert_allclose(embedded[2]["embedding"], model(torch.ones(2)).detach(), atol=1e-6)
    assert page.python(data=names["data"])["scored"].skipped_rows == {2: "ZeroDivisionError: division by zero"}
    assert page.python(counted=names["counted"])["rows"] == [(text, len(text.split())) for text in texts]


def test_images(page, cache):
    photo, ids = encode(np.zeros((3, 5, 3), np.uint8)), np.uint8([[0, 3], [15, 255]])
    Path("pets/cat").mkdir(parents=True)
    Path("pets/cat/a.png").write_bytes(photo)
    Path("scenes").mkdir()
    pq.write_table(pa.table({"image": [photo], "mask": [encode(ids)]}), "scenes/a.parquet")
    names = page.python(flightsrv=flightsrv)
    assert names["photos"][0]["image"].shape == (224, 224, 3)
    assert np.array_equal(names["scenes"][0]["mask"], ids.repeat(128, 0).repeat(128, 1))

    Path("pets/cat/b.png").write_bytes(b"")
    photos = page.python(flightsrv=flightsrv)["photos"]
    assert (len(photos), photos.skipped, "b.png: it is empty" in photos.skipped_rows[1]) == (1, 1, True)
    pq.write_table(pa.table({"image": [photo], "objects": [{"bbox": [[0, 0, 3, 3]]}]}), "scenes/a.parquet")
    (box,) = page.python(flightsrv=flightsrv)["scenes"][0]["objects"]["bbox"]
    assert box.round().tolist() == [0, 0, 512, 512]


def test_vision(page, cache, pretrained):
    import torch
    from photos import photo

    torch.manual_seed(0)
    for i in range(40):
        path = Path("pets", "train" if i < 28 else "validation", ["temple", "flower"][i % 2], f"{i}.jpg")
        path.parent.mkdir(parents=True, exist_ok=True)
        photo(400 + 5 * i, 400 - i, which=i % 2).save(path)
    folder = pretrained("timm/resnet18.a1_in1k", weights=True)
    names = page.python({"resnet18.a1_in1k": f"local-dir:{folder}", "224": 96, "batch_size=32": "batch_size=7"})
    assert names["correct"].tolist() == [True] * 12

    photos = flightsrv.make_converter("pets", split="validation")
    names = page.python(flightsrv=flightsrv, photos=photos)
    (first,), (second,) = names["with_torchvision"], names["with_albumentations"]
    assert (first["image"].shape, second["image"].shape) == ((12, 3, 224, 224), (12, 224, 224, 3))
    names = page.python({"side=256": "side=256, workers=0"}, flightsrv=flightsrv, photos=photos)
    assert [len(batch["image"]) for batch in names["loader"]] == [12]
    assert len(names["raw"][0]["image"]) == Image.open(io.BytesIO(names["small"][0]["image"])).height == 256


def test_splits(page):
    write(Path("pets"), "train/ant/1.png train/cat/2.png val/cat/3.png")
    names = page.python()
    assert (names["val"].name, names["val"][0]["label"]) == ("pets-validation", names["train"][1]["label"])
    write(Path(), {"train.csv": "zip,y\nK1A,0\n", "test.csv": "y,zip\n1,10\n"})
    assert list(page.python(flightsrv=flightsrv)["test"][0].items()) == [("zip", "10"), ("y", 1)]


def test_text(page):
    write(Path(), {"corpus.txt": "One, two.\nThree\n\nFour\n", "survey.json": '{"results": {"answers": [{"n": 1}]}}'})
    write(Path(), {"crawl.jsonl": '{"text": "a"}\n{"text": "b\n'})
    names = page.python(flightsrv=flightsrv)
    assert [len(names[name]) for name in ("lines", "paragraphs", "answers", "crawl")] == [4, 2, 1, 1]
    assert len(names["lines"].filter("text != ''")) == 3
    assert names["crawl"].skipped_rows == {1: f"{Path.cwd()}/crawl.jsonl: line 2: a string is not closed on its line"}


def test_samples(page):
    write(Path(), "photos/cat/1.jpg photos/dog/2.jpg scans/healthy/1.npy scans/tumour/2.npy")
    names = page.python()
    assert [row["label"] for row in names["photos"]] == [row["label"] for row in names["scans"]] == [0, 1]
    write(Path("leaves"), {"train.csv": "image_id,label\n7,3\n", "train_images/7.jpg": content("7.jpg", 0)})
    assert page.python(flightsrv=flightsrv)["leaves"][0]["path"] == "7.jpg"


def test_detection(page, pretrained):
    import torch
    from photos import bounds, difference, encoded

    coco, files = {"images": [], "annotations": [], "categories": [{"id": 3, "name": "square"}]}, {}
    for i in range(8):
        pixels = np.zeros((120, 160, 3), np.uint8)
        pixels[30 + i : 80, 50 : 100 + i, 0] = 255 * (i > 0)
        files[f"train2017/{i}.png"] = encoded(pixels)
        coco["images"].append({"id": i, "file_name": f"{i}.png", "width": 160, "height": 120})
        coco["annotations"] += [{"image_id": i, "category_id": 3, "bbox": [50, 30 + i, 50 + i, 50 - i]}] * (i > 0)
    write(Path("coco"), files | {"annotations/instances_train2017.json": json.dumps(coco)})
    signs = {"data.yaml": "train: images\nnames: [a]", "images/1.jpg": content("1.jpg", 0)}
    write(Path("signs"), signs | {"labels/1.txt": "0 .5 .5 1 1"})
    names = page.python()
    assert names["signs"][0]["objects"]["box"].tolist() == [[0, 0, 2, 2]]

    torch.manual_seed(0)
    detr = "facebook/detr-resnet-50"
    names = page.python({detr: pretrained(detr, weights=True), "SIZE = 512": "SIZE = 96"}, **names)
    assert np.isfinite(names["losses"]).sum() == 6  # DETR needs far more steps for its loss to fall
    assert names["model"].bbox_predictor.layers[0].weight.grad.any()
    for image, target in zip(names["images"], names["targets"], strict=True):
        boxes = names["box_convert"](target["boxes"] * 96, "cxcywh", "xyxy")
        is_red = image[0].numpy() > 0
        assert len(boxes) == is_red.any()
        assert all(difference(box, bounds(is_red)).max() < 1 for box in boxes)

    row = {"image": files["train2017/1.png"], "classes": np.ones((120, 160)), "objects": {"bbox": [[0, 0, 160, 120]]}}
    (batch,) = flightsrv.make_converter([row]).make_reader(decode={"image": page.python(**names)["image"]})
    assert (batch["classes"].shape, batch["objects.bbox"].tolist()) == ((1, 512, 512), [[[0, 0, 512, 512]]])


def test_recipes(page, cache, store, pretrained):
    import keras
    import torch

    keras.utils.set_random_seed(0)
    rows = [f"{i % 50 or 'k.A.'};{i},5;{['free', 'pro'][i % 2]};{['left', 'stayed'][i % 2]}" for i in range(500)]
    rows += ["1;2;k.A.;k.A."] * 20
    Path("customers.csv").write_text("\n".join(["age;spend;plan;status", *rows]), "utf-8-sig")
    names = page.python()
    assert sum(len(ys) for part in ("train", "held_out") for _, ys in names[part]) == 500
    assert names["predicted"] == [("left", "stayed")[y] for _, ys in names["held_out"] for y in ys.numpy()]

    assert "DLRM(" in page.text("python")  # test_torchrec.py runs it

    for i in range(40):
        Path(f"pets/{i % 2}").mkdir(parents=True, exist_ok=True)
        Path(f"pets/{i % 2}/{i}.png").write_bytes(encode(np.full((9, 9 + i), i, np.uint8)))
    Path("pets/notes.txt").write_text("no image")
    text, seen = page.text("python"), []

    def train_step(images, labels):
        if len(seen) == 72 and not Path("crashed").exists():
            Path("crashed").touch()
            raise MemoryError
        seen.extend(images[:, 0, 0, 0].tolist())

    with pytest.raises(MemoryError):
        exec(text, {"model": torch.nn.Linear(1, 1), "train_step": train_step})
    exec(text, {"model": torch.nn.Linear(1, 1), "train_step": train_step})
    assert sorted(seen) == sorted([*range(40)] * 3)

    for name, word, length in [("web", " a", 10), ("books", " the", 100)]:
        rows = [{"text": word * (length + i % 3), "score": i % 5, name: "its own column"} for i in range(2000)]
        lines = [json.dumps(row if row["score"] > 1 or name == "books" else row | {"text": " of"}) for row in rows]
        store.write(f"{store.url}/{name}/0.jsonl", "\n".join(lines).encode())
    gpt2, batches = "openai-community/gpt2", []
    places = {"s3://data": store.url, "s3://training": store.url, gpt2: pretrained(gpt2)}
    page.python(places, train_step=lambda batch: batches.append(batch["input_ids"]))
    web, books, filtered = torch.cat(batches).ravel().bincount()[[257, 262, 286]].tolist()
    web, books = web * 12 / 11, books * 102 / 101  # with their end tokens
    assert (web / (web + books), filtered) == (pytest.approx(0.7, abs=0.02), 0)


def test_readers(page, numbers):
    import torch

    loader = numbers.make_torch_dataloader(columns=["id"])
    assert page.python(model=torch.nn.Linear(1, 1), loader=loader)["checkpoint"]["data"]["epoch"] == 0
    assert loader.epoch == 10

    photos = flightsrv.make_converter({"image": [encode(np.full((2, n), n, np.uint8)) for n in (3, 4)]})
    images = page.python(data=photos, io=io, Image=Image)["images"]
    assert sorted(image.size for image in images) == [(3, 2), (4, 2)]


@pytest.fixture
def digits(frame):
    return flightsrv.make_converter(frame, dtype="float32")


def test_rows(page):
    chats = [{"id": i, "lang": ["en", "de"][i % 2], "messages": [{"role": "user", "content": "Hi"}]} for i in range(99)]
    Path("chats.jsonl").write_text("\n".join(map(json.dumps, chats)))
    names = page.python(flightsrv=flightsrv)
    assert [names["first"], *names["some"]] == [chats[i] for i in (0, 3, 1, 2, 3, 4)]
    assert (len(names["train"]) + len(names["test"]), names["languages"]) == (50, {"en"})


def test_pytorch(page, digits, numbers):
    seen = []
    page.python(data=digits, train_step=lambda pixels, label: seen.extend(label))
    assert len(seen) == 3 * 300
    (batch,) = page.python(data=numbers)["loader"]
    assert sorted(batch["id"].tolist()) == list(range(103))


def test_accelerate(page, digits):
    import torch
    from accelerate import Accelerator

    text, seen = page.text("python"), []

    def loss(predicted, label):
        if len(seen) == 13 and not Path("crashed").exists():
            Path("crashed").touch()
            raise MemoryError
        seen.append(label.tolist())
        return predicted.sum()

    def run():
        model = torch.nn.Linear(64, 1)
        optimizer = torch.optim.SGD(model.parameters())
        names = {"accelerator": Accelerator(cpu=True), "model": model, "optimizer": optimizer, "loss": loss}
        exec(text, names | {"data": digits, "os": os})

    with pytest.raises(MemoryError):
        run()
    run()
    assert seen == [batch["label"].tolist() for batch in digits.make_reader(num_epochs=3)]


def test_transformers(page):
    import transformers
    import trl

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.BertForSequenceClassification(transformers.BertConfig(vocab_size=9, **sizes))
    data = flightsrv.make_converter([{"input_ids": [1, 2 + i % 2], "label": i % 2} for i in range(40)])
    args = transformers.TrainingArguments("out", use_cpu=True, report_to=[], disable_tqdm=True)
    names = page.python(data=data, model=model, args=args)
    assert names["trainer"].state.global_step == 3 * -(-len(names["train"]) // 8)
    assert issubclass(page.python(flightsrv=flightsrv, trl=trl)["MyTrainer"], trl.SFTTrainer)


def test_language_models(page, pretrained):
    question = {"role": "user", "content": "What is the capital of France?"}
    chat = [question, {"role": "assistant", "content": "Paris."}]
    Path("web.jsonl").write_text('{"text": "Hello world"}')
    Path("chats.jsonl").write_text(json.dumps({"messages": chat}))
    for _ in range(4):  # test_examples.py runs these on several ranks
        assert "trainer.train(" in page.text("python")
    smol, gpt2 = "HuggingFaceTB/SmolLM2-135M-Instruct", "openai-community/gpt2"
    names = page.python({smol: pretrained(smol)})
    assert names["learned"] == "Paris.<|im_end|>"
    assert page.python({gpt2: pretrained(gpt2)}, **names)["tokens"][0]["input_ids"].tolist() == [15496, 995, 50256]


def test_lightning(page, digits):
    import lightning
    import torch

    class Model(lightning.LightningModule):
        def __init__(self):
            super().__init__()
            self.layer, self.rows = torch.nn.Linear(64, 1), 0

        def training_step(self, batch):
            self.rows += len(batch[0])
            return self.layer(batch[0]).sum()

        def validation_step(self, batch):
            self.rows += 0 if self.trainer.sanity_checking else len(batch[0])

        def configure_optimizers(self):
            return torch.optim.SGD(self.parameters())

    assert page.python(data=digits, model=Model(), lightning=lightning)["model"].rows == 3 * 300


def test_keras(page, digits):
    import keras

    model = keras.Sequential([keras.Input([64]), keras.layers.Dense(10, "softmax")])
    model.compile(keras.optimizers.Adam(0.1), "sparse_categorical_crossentropy")
    predicted = page.python(data=digits, model=model, flightsrv=flightsrv)["predicted"]
    assert predicted.argmax(1).tolist() == [row["label"] for row in digits]


def test_jax(page, digits):
    import jax

    weights = []
    page.python(data=digits, jax=jax, train_step=lambda pixels, label, weight: weights.append(weight))
    assert ({weight.shape for weight in weights}, int(sum(weights).sum())) == ({(32,)}, 300)


def test_batches(page, frame):
    import transformers

    names = page.python(flightsrv=flightsrv)
    assert (names["values"].tolist(), names["lengths"].tolist()) == ([7, 8, 9, 1, 2, 3], [1, 1, 1, 2, 0, 1])

    sizes = {"hidden_size": 8, "intermediate_size": 8, "num_hidden_layers": 1, "num_attention_heads": 1}
    model = transformers.LlamaForCausalLM(transformers.LlamaConfig(vocab_size=9, **sizes))
    page.python(tokens=flightsrv.make_converter({"input_ids": [[1, 2, 3], [4, 5]]}), model=model)
    assert model.lm_head.weight.grad.any()

    names = page.python(flightsrv=flightsrv)
    assert (names["rows"], names["lengths"].tolist()) == ([[7, 8], [9]], [2, 1])
    assert names["dense"].tolist() == [[7, 8], [9, -1]]

    spec = page.python(flightsrv=flightsrv, np=np)["spec"]
    batch = next(iter(flightsrv.make_converter(frame, dtype="float32").make_reader(transform=spec)))
    assert set(batch) == {"label", "mean"}
    assert set(batch["mean"]) == {1 / 64}

    (batch,) = page.python(data=flightsrv.make_converter({"tokens": [[1] * 1000, []]}), np=np)["reader"]
    assert batch["tokens_length"].sum() == batch["tokens"].sum() == pytest.approx(900, abs=40)


def test_epochs(page, cache):
    rows = [{"id": i, "lang": ["en", "de"][i % 2], "tokens": np.full(900 + i, i, np.int32)} for i in range(60)]
    data = flightsrv.make_converter(rows, name="books")
    batch = next(iter(page.python(data=data)["loader"]))
    assert (batch["tokens"].shape, str(batch["tokens"].dtype)) == ((8, 2048), "torch.int64")

    web = flightsrv.make_converter([row | {"lang": "web"} for row in rows[:40]])
    (batch,) = page.python(flightsrv=flightsrv, web=web)["mixed"].make_reader(batch_size=100)
    assert list(batch["lang"]).count("web") == 70

    digits = flightsrv.make_converter({"id": np.arange(3000)}, name="digits")
    replayed = page.python(loader=digits.make_reader(batch_size=2), json=json, Path=Path)["batch"]
    printed = page.shell().splitlines()
    assert printed[:3] == ["id", *map(str, replayed["id"])]
    assert len(printed[3:]) == 1 + 4 * 32


def test_columns(page):
    age = pa.array([None], pa.int8())
    data = flightsrv.make_converter({"age": age, "pixels": np.ones((1, 64)), "label": [3], "path": ["a"]})
    (batch,) = data.make_reader(transforms=json.loads(page.text("json")))
    assert {name: (array.shape, array.sum()) for name, array in batch.items()} == {
        "age": ((1,), -1),
        "pixels": ((1, 8, 8), 64),
        "y": ((1,), 3),
    }

    Path("train.csv").write_text("city,age,y\nBern,30,0\nOslo,40,1\nRome,50,0\n")
    Path("test.csv").write_text("age,city,y\n20,Rome,0\n25,Lima,1\n")
    names = page.python(flightsrv=flightsrv)
    assert next(iter(names["test"]))[0].tolist() == [[2, 20], [3, 25]]
    assert page.python(**names)["numbers"] == [1, 3]
    for reader in ("train", "test"):
        names[reader].close()

    keys = json.loads(page.text("json")) | {"shuffle": False}
    clicks = {"age": [30, None], "income": [0.5, 2], "user": [7, 8], "items": [[], [3, 4]]}
    with Server(Path("cache").absolute()) as server:
        flightsrv.make_converter(clicks, name="clicks", server=server.uri)
        names = page.python(client=server.client, keys=keys, flight=flight, json=json)
    assert [names[name].tolist() for name in ("x", "values", "lengths")] == [
        [[30, 0.5], [-1, 2]],
        [7, 8, 3, 4],
        [1, 1, 0, 2],
    ]


def test_go(page):
    assert page.text("sh") == f"go get {MODULE}/client\n"
    for package in ("client", "client", "convert", "flight"):
        example = (ROOT / package / "example_test.go").read_text()
        assert page.text("go") in re.sub(r"(?m)^\t", "", example)


def test_buckets(page, store, tmp_path):
    store.write(f"{store.url}/train/a.csv", b"x\n1\n2\n")
    places = {"s3://data": store.url, "s3://training": store.url, "/mnt/nvme": tmp_path}
    uri = page.serve({"http://127.0.0.1:9000": store.endpoint, **places})
    assert len(flightsrv.open("train", server=uri)) == 2


def test_operations(page, store):
    hosts = {"a.internal:8815": "127.0.0.1:1", "b.internal:8815": "127.0.0.1:2"}  # it only tells clients of them
    with flight.connect(page.serve({"s3://training": store.url, **hosts})) as client:
        (result,) = client.do_action(flight.Action("replicas", b""))
    assert len(json.loads(result.body.to_pybytes())) == 2
    assert page.text("sh").startswith("docker compose up")  # integration/test_compose.py stands in for Docker


def test_security(page, cache, tmp_path):
    Certificates(tmp_path)
    warm(cache, write_shards(tmp_path / "digits", [0]))
    uri = page.serve({":8815": "127.0.0.1:0"})
    token = Path("tokens.txt").read_text().split()[1]
    Path("token.txt").write_text(token)
    address = {"grpc+tls://data.internal:8815": uri}
    assert "digits" in page.shell(address)
    ticket = flight.Ticket(b'{"dataset": "digits"}')
    names = page.python(address, flight=flight, Path=Path, token=token.encode(), ticket=ticket)
    assert names["stream"].read_all().num_rows == 1000


def test_upkeep(page, cache, tmp_path):
    def form(text):
        return re.sub(r"\s+", " ", re.sub(r"\b[0-9a-f]{12}\b|\d[\d.]*( [KMG]iB)?", "#", text)).strip()

    command, output = page.text("console", {"2GiB": "1KiB"}).split("\n", 1)
    warm(cache, write_shards(tmp_path / "digits", [0]))
    warm(cache, write_shards(tmp_path / "digits", [0], width=4), "--pin", "--force")
    assert form(run(*command.split()[2:]).stdout) == form(output)
    names = page.python()
    assert (sorted(names["sizes"]), names["freed"]) == (["", "digits"], names["sizes"][""])  # the superseded one


def test_warming(page, cache, tmp_path):
    (tmp_path / "digits").mkdir()
    pq.write_table(pa.table({"pixels": [[0.5] * 64], "strokes": [[[1, 2]]]}), "digits/a.parquet")
    Path("reviews.jsonl").write_text('{"stars": 5}\n')
    Path("datasets.yaml").write_text(page.text("yaml", {"/data": tmp_path}))
    with Server(cache, "--source-root", tmp_path) as server:
        assert "2 converted" in page.shell({"grpc://cache-host:8815": server.uri})
    assert [column["shape"] for column in ask(cache, "inspect", "digits")["columns"]] == [[8, 8], [None, 2]]


def test_tables(page, cache):
    from lakes import Delta, Iceberg, rows

    table = Delta(Path(), rows(0))
    for i in range(1, 5):
        table.write(rows(i))
    names = page.python()
    assert [[row["id"] for row in names[each]] for each in ("data", "earlier")] == [[0, 1, 2, 3, 4], [0, 1, 2, 3]]
    catalog = Iceberg(Path("warehouse").absolute(), rows(1, 2000)).catalog
    names = page.python(flightsrv=flightsrv, catalog=catalog)
    assert (len(names["everything"]), list(names["recent"])) == (2, [{"text": "row 2000"}])


def test_sources(page, cache):
    Path("mnist.csv").write_text("label," + ",".join(f"pixel{i}" for i in range(784)) + "\n7" + ",255" * 784 + "\n")
    page.shell()
    assert {"name": "pixels", "dtype": "uint8", "shape": [28, 28]} in ask(cache, "inspect", "mnist")["columns"]


def test_sql(page, cache, monkeypatch):
    orders = "CREATE TABLE orders AS SELECT 1 AS id"
    with postgres.running() as database:
        database.run(orders)
        sqlite3.connect("shop.db").execute(orders).connection.close()
        monkeypatch.setenv("PGPASSWORD", postgres.PASSWORD)
        address = {"db.internal/shop": f"127.0.0.1:{database.port}/postgres"}
        page.shell(address)
        uri = page.serve(address | {"reader@": "me@"})
        page.shell({DEFAULT_URI: uri})
    assert [(d["name"], d["rows"]) for d in ask(cache, "ls")] == [("orders", 1), ("recent", 1), ("shop", 1)]


def test_protocol(page, cache, tmp_path):
    table = shard_table(0, width=64).rename_columns({"x": "pixels"})
    with Server(cache, "--source-root", tmp_path) as server:
        names = page.python(client=server.client, table=table, flight=flight, json=json)
        description = json.loads(names["description"].to_pybytes())
        body = json.dumps({"sources": [str(write_shards(tmp_path / "d", [0]))], "progress": True}).encode()
        job = json.loads(list(server.client.do_action(flight.Action("warm", body)))[-2].body.to_pybytes())["job"]
        (tmp_path / "open.csv").write_text('a,b\n1,"x\n2,y\n')
        as_json = flight.FlightCallOptions(headers=[(b"flightsrv-json-errors", b"true")])
        with pytest.raises(pa.ArrowInvalid) as raised:
            list(server.client.do_action(flight.Action("warm", b'{"sources": ["open.csv"]}'), as_json))
    assert description["columns"][1]["shape"] == [8, 8]
    assert set(json.loads(page.text("json"))) <= set(job)
    assert set(json.loads(page.text("json"))) <= set(description)
    sent, _ = json.JSONDecoder().raw_decode(str(raised.value), str(raised.value).index("{"))
    shown = json.loads(page.text("json"))
    assert shown.pop("text")[-1] in sent.pop("text")
    assert sent == shown


def test_web(page, cache, monkeypatch):
    Path("iris.csv").write_text("width,kind\n1.5,setosa\n")
    for n in range(10):
        Path(f"{n}.cls").write_text(str(n))
        with tarfile.open(f"shard-{n:03}.tar", "w") as tar:
            tar.add(f"{n}.cls")
    readme = "---\nconfigs: [{config_name: en, data_dir: en}, {config_name: de, data_dir: de}]\n---\n"
    with Site(".") as site, Hub() as hub:
        for name, value in hub.settings.items():
            monkeypatch.setenv(name, value)
        for branch in ["main", "v1.0"]:
            commit = hub.commit("owner/reviews", {"README.md": readme, "en/train.csv": f"text\n{branch}\n"}, branch)
        made = page.python({"https://example.org/data": site.url})
        assert [len(made["iris"]), len(made["shards"]), made["reviews"][0]] == [1, 10, {"text": "main"}]
        assert commit in page.shell()


def test_cache_format(page):
    text, image = page.text("python"), np.arange(56, dtype=np.uint8).reshape(2, 28)
    for rows in ([image, image[:1]], [image, image[:1, :3]]):  # bytes, and shaped_bytes
        data = flightsrv.make_converter({"image": rows})
        exec(text, names := {"description": {"file_urls": data.file_urls}})
        np.testing.assert_array_equal(names["image"], image, strict=True)
