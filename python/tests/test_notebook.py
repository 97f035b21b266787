"""A dataset's table in a notebook, as IPython makes it and Chromium shows it."""

import base64
import io
import sys
import wave

import numpy as np
import pyarrow as pa
import pytest
from harness import Server, encode
from IPython.core.formatters import DisplayFormatter
from PIL import Image
from selenium.webdriver.common.by import By
from test_page import HOSTILE, chromium, pixels, texts

from flightsrv import make_converter
from flightsrv._datasets.preview import table

RED_TOP = np.zeros((200, 100, 3), np.uint8)
RED_TOP[:100, :, 0] = 255
IDS = np.repeat(np.uint8([0, 1, 2, 255]), 100).reshape(20, 20)


def html_of(data):
    formats, _ = DisplayFormatter().format(data)
    assert formats["text/plain"] == repr(data)
    return formats["text/html"]


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


@pytest.fixture
def show(browser):
    def show(data):
        page = base64.b64encode(html_of(data).encode()).decode()
        browser.get(f"data:text/html;charset=utf-8;base64,{page}")
        return browser.find_elements(By.TAG_NAME, "img")

    return show


def sideways():
    tags = Image.Exif()
    tags[0x0112] = 6
    Image.fromarray(np.rot90(RED_TOP)).save(file := io.BytesIO(), "JPEG", exif=tags)
    return file.getvalue()


def test_pictures_are_small_and_upright(show):
    row = {
        "photo": sideways(),
        "hub": {"bytes": encode(RED_TOP), "path": "a.png"},
        "decoded": RED_TOP,
        "planes": RED_TOP.transpose(2, 0, 1) / np.float32(255),
        "views": [{"left": encode(RED_TOP)}],
    }
    images = show(make_converter([row]))
    assert len(images) == len(row)
    for shown in map(pixels, images):
        assert shown.shape == (96, 48, 3)
        np.testing.assert_allclose(shown[[10, 85], 24], [[255, 0, 0], [0, 0, 0]], atol=8)


def test_a_jpeg_needs_no_end_marker():
    Image.fromarray(RED_TOP).save(file := io.BytesIO(), "JPEG")
    assert html_of(make_converter([{"photo": file.getvalue()[:-2]}])).count("<img") == 1


def test_each_id_of_a_mask_is_visible(show):
    row = {"mask": encode(IDS), "segments": IDS.astype(np.int64), "unnamed": encode(IDS % 4)}
    images = show(make_converter([row]))
    assert len(images) == len(row)
    for shown in map(pixels, images):
        colours = shown[[5, 30, 55, 90], 0].astype(int)
        assert all(abs(colours[i] - colours[j]).max() > 40 for i in range(4) for j in range(i))


def test_values_are_summarised(show, browser):
    with wave.open(sound := io.BytesIO(), "wb") as writer:
        writer.setparams((1, 2, 8000, 0, "NONE", ""))
        writer.writeframes(bytes(2000))
    cells = {
        "label": (1, "dog (1)"),
        "unknown": (-1, "-1"),
        "tokens": (list(range(1000)), "[0, 1, 2, 3, 4, 5, … 1,000 in all]"),
        "story": ("a" * 1000, "a" * 120 + "…"),
        "weights": ([[0.5] * 30] * 20, "float64 (20, 30)"),
        "objects": ([{"box": [1.5, 2], "name": None}], "[{box: [1.5, 2], name: null}]"),
        "audio": (sound.getvalue(), "WAV audio, 2,044 bytes"),
        "video": (b"\0\0\0\x20ftypisom" + bytes(2_000_000), "MP4 video, 2.0 MB"),
        "damaged": (b"\x89PNG cut short", "PNG image, 14 bytes"),
    }
    classes = '{"_type": "ClassLabel", "names": ["cat", "dog"]}'
    features = {"huggingface": f'{{"info": {{"features": {{"label": {classes}, "unknown": {classes}}}}}}}'}
    assert show(make_converter(pa.table({name: [cell] for name, (cell, _) in cells.items()}, metadata=features))) == []
    assert texts(browser, "td") == [shown for _, shown in cells.values()]


def test_text_stays_text(show, browser):
    svg = b'<svg xmlns="http://www.w3.org/2000/svg" onload="document.title=1"/>'
    row = {
        HOSTILE: HOSTILE,
        "nested": {HOSTILE: [HOSTILE]},
        "image": svg,
        "note": "",
        "hub": {"bytes": b"<b>", "path": HOSTILE},
    }
    assert show(make_converter([row]).filter("note != '<b id=bold>'")) == []
    assert (browser.title, browser.find_elements(By.CSS_SELECTOR, "b, svg")) == ("", [])
    assert texts(browser, "td")[:2] == [HOSTILE, f"{{{HOSTILE}: [{HOSTILE}]}}"]


def test_a_view_shows_its_own_rows(show, browser, numbers):
    show(numbers.filter("id >= 50"))
    assert texts(browser, "td:nth-child(2)") == [str(i) for i in range(50, 58)]
    assert "53 of 103 rows" in texts(browser, "p")[0]
    show(numbers.filter("id < 0"))
    assert texts(browser, "td") == []


def test_it_needs_no_pillow(show, monkeypatch):
    data = make_converter([{"photo": sideways(), "decoded": RED_TOP, "large": sideways() + bytes(200_000)}])
    monkeypatch.setitem(sys.modules, "PIL.Image", None)
    sizes = [(image.get_property("naturalHeight"), image.get_property("naturalWidth")) for image in show(data)]
    assert sizes == [(200, 100), (96, 48)]


def test_it_is_bounded(show, browser, monkeypatch):
    noise = encode(np.random.default_rng(0).integers(0, 256, (100, 100, 3), np.uint8))
    wide = html_of(make_converter({f"c{i}": [noise] * 10 for i in range(200)}))
    assert len(wide) < 2_000_000
    assert "170 more columns" in wide
    deep = [[[list(range(9))] * 9 + [[None]]] * 9] * 9
    assert len(html_of(make_converter({"deep": [deep] * 10}))) < 5000

    monkeypatch.setattr(table, "_BYTES", 10_000)
    films = [noise, noise[::-1]]
    show(make_converter({"id": [0, 1], "scan": np.zeros((2, 20_000), np.uint8), "film": films}))
    assert texts(browser, "td") == ["0", "…", "…", "1", "…", "…"]
    show(make_converter({"text": ["a" * 6000] * 9}))
    assert len(texts(browser, "td")) == 2


def test_a_server_that_is_away_is_not_waited_for(tmp_path):
    with Server(tmp_path / "cache") as server:
        data = make_converter({"id": [1]}, server=server.uri, reconnect_timeout=1000)
    assert "The rows cannot be shown" in data._repr_html_()
