"""The status page, in Chromium."""

import base64
import io
import os
import shutil

import numpy as np
import pyarrow as pa
import pytest
from harness import Server, encode, fetch, run, shard_table, snapshot, wait_until
from PIL import Image
from selenium import webdriver
from selenium.webdriver.common.by import By

import flightsrv

HOSTILE = "<img src=x onerror=\"document.title='run'\"><b id=bold>&amp;'{{.}}"


def chromium(profile):
    binary, driver = shutil.which("chromium") or shutil.which("chromium-browser"), shutil.which("chromedriver")
    assert binary, "Chromium is missing; install it"
    assert driver, "chromedriver is missing; install it"
    options = webdriver.ChromeOptions()
    options.binary_location = binary
    quiet = ["gpu", "quic", "background-networking", "component-update", "sync", "dev-shm-usage"]
    flags = ["--headless", "--no-first-run", f"--user-data-dir={profile}", *(f"--disable-{what}" for what in quiet)]
    flags += ["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1", "--window-size=1280,1000"]
    for flag in flags + ["--no-sandbox"] * (os.geteuid() == 0):
        options.add_argument(flag)
    return webdriver.Chrome(options, webdriver.ChromeService(driver))


@pytest.fixture(scope="module")
def browser(tmp_path_factory):
    with chromium(tmp_path_factory.mktemp("profile")) as driver:
        yield driver


@pytest.fixture
def server(cache, tmp_path):
    with Server(cache, "--http", "127.0.0.1:0", "--source-root", tmp_path) as running:
        yield running


def texts(browser, selector):
    return [element.text for element in browser.find_elements(By.CSS_SELECTOR, selector)]


def show(browser, url):
    wait_until(lambda: "being read" not in fetch(url))
    browser.get(url)


def pixels(image):
    assert image.get_property("naturalWidth") > 0
    return np.array(Image.open(io.BytesIO(base64.b64decode(image.get_attribute("src").split(",")[1]))).convert("RGB"))


def test_it_shows_shapes_lengths_and_rows(browser, server, cache):
    red = np.zeros((200, 100, 3), np.uint8)
    red[:100, :, 0] = 255
    planes = np.zeros((2, 3, 8, 16), np.float32)
    planes[:, 2, :, 8:] = 0.25
    columns = {
        "tokens": [[1, 2, 3], list(range(40))],
        "photo": [encode(red), b"\x89PNG cut short"],
        "planes": pa.FixedShapeTensorArray.from_numpy_ndarray(planes),
        "pair": [{"a": 1.5, "b": [1]}, None],
    }
    size = server.upload(pa.table(columns), name="things")["bytes"]
    before = snapshot(cache), [path.stat().st_mtime_ns for path in cache.glob("uses/*")]
    show(browser, server.page)
    assert texts(browser, "#cache b") == [f"{size / 1024:.1f} KiB"]
    assert texts(browser, ".columns td:nth-child(3)")[:3] == ["(None, None)", "(None,)", "(None, 3, 8, 16)"]
    assert texts(browser, ".chart small")[0] == "axis 1: 3 to 40, mean 21.5"
    bars = browser.find_element(By.CLASS_NAME, "bars").find_elements(By.TAG_NAME, "i")
    assert [bar.size["height"] > 0 for bar in bars] == [True] + [False] * (len(bars) - 2) + [True]
    first, second = (texts(browser, f".sample tr:nth-child({n}) td") for n in (2, 3))
    assert first[:4] == ["0", "[1 2 3]", "PNG, 100\N{MULTIPLICATION SIGN}200", "(3, 8, 16)"]
    assert (second[2][:10], second[4]) == ("0x89504e47", "null")

    photo, tensor, _ = map(pixels, browser.find_elements(By.CSS_SELECTOR, ".sample img"))
    assert (photo.shape, list(photo[0, 0]), list(photo[-1, 0])) == ((96, 48, 3), [255, 0, 0], [0, 0, 0])
    assert (tensor.shape, list(tensor[0, 0]), list(tensor[0, -1])) == ((48, 96, 3), [0, 0, 0], [0, 0, 255])
    assert (snapshot(cache), [path.stat().st_mtime_ns for path in cache.glob("uses/*")]) == before


def test_it_shows_streams_and_jobs(browser, server, tmp_path):
    described = server.upload(shard_table(0, rows=16_000, width=1024), chunk=1000, name="wide")
    (tmp_path / "good.csv").write_text("a\n1\n")
    run("warm", tmp_path / "good.csv", "--server", server.uri)
    run("warm", tmp_path / "absent.csv", "--server", server.uri, status=1)
    stream = server.get(dataset=described["id"], batch_size=100, shards=2, shard=1, epoch=7)
    wait_until(lambda: '<b class="trainer">' in fetch(server.page))
    show(browser, server.page)
    dataset, epoch, shard, batches, rows, _, waits, *_ = texts(browser, "#streams td")
    assert (dataset, epoch, shard, batches[-6:], waits[:7]) == ("wide", "7", "1 of 2", " of 80", "trainer")
    assert int(rows.replace(",", "")) >= 0
    assert 0 < browser.find_element(By.CSS_SELECTOR, "#streams progress").get_property("position") < 1
    assert texts(browser, "#jobs td:nth-child(2)") == ["failed", "done"]
    assert "does not exist" in texts(browser, "#jobs td:nth-child(3)")[0]
    stream.cancel()
    wait_until(lambda: "No trainer is reading" in fetch(server.page))


def test_names_and_values_stay_text(browser, server, tmp_path):
    server.upload(pa.table({HOSTILE: [HOSTILE + "</td></table><script>document.title='run'</script>"]}), name=HOSTILE)
    run("warm", tmp_path / HOSTILE, "--server", server.uri, status=1)
    show(browser, server.page)
    search = browser.find_element(By.NAME, "q")
    search.send_keys(HOSTILE)
    search.submit()
    wait_until(lambda: "q=" in browser.current_url)
    assert texts(browser, "h3") == texts(browser, ".sample th")[1:] == [HOSTILE]
    assert "<script>" in texts(browser, ".sample td")[1]
    assert HOSTILE in texts(browser, "#jobs td")[0]
    assert browser.find_element(By.NAME, "q").get_property("value") == HOSTILE
    assert not browser.find_elements(By.CSS_SELECTOR, "script, img, #bold")
    assert browser.title.startswith("flightsrv")


def test_many_datasets_take_pages_and_odd_ones_do_no_harm(browser, server):
    for i in range(9):
        server.upload(pa.table({"n": [i]}), name=f"set{i}")
    server.upload(pa.table({"n": pa.array([], pa.list_(pa.int8()))}), name="u-empty")
    server.upload(pa.table({f"c{i}": [None] for i in range(100)}), name="v-wide")
    server.upload(pa.table({"thread": [encode(np.zeros((1 << 20, 1), np.uint8))]}), name="w-tall")
    server.upload(pa.table({"film": [bytes(20 << 20)]}))
    show(browser, server.page)
    assert len(texts(browser, "h3")) == 10
    show(browser, browser.find_element(By.LINK_TEXT, "Next").get_attribute("href"))
    assert texts(browser, "h3") == ["v-wide", "w-tall", "(no name)"]
    assert not browser.find_elements(By.TAG_NAME, "img")
    wide, _, film = texts(browser, "article")
    assert ("And 60 more" in wide, "and 88 more" in wide, "too large to show" in film) == (True, True, True)
    show(browser, server.page + "?q=SET3&page=oops")
    assert texts(browser, "h3") == ["set3"]


def test_it_shows_what_a_map_was_made_from(browser, server):
    def score(batch):
        return {"score": batch["id"]}

    score.__name__ = HOSTILE
    data = flightsrv.make_converter(shard_table(0, rows=5), name="plain", server=server.uri)
    data.filter("id > 1").map(score, columns="id", workers=0, name="scored")
    show(browser, server.page + "/?q=scored")
    mapped, source = texts(browser, ".origin bdi")
    assert mapped.startswith(f"mapped by {HOSTILE}, with the key ")
    assert (mapped.partition(", from ")[2], source) == (
        f"id of plain ({data.id[:12]}) where id > 1",
        "from an uploaded frame",
    )
    assert texts(browser, ".sample th")[-1] == "score"
