"""The docs and the command line name only what is there, and the docs leave no flag out."""

import re
import subprocess

import pytest
from harness import ROOT, run
from manual import PAGES, parse

# Those of other programs, and of the benchmarks.
FOREIGN_FLAGS = {
    "--nproc-per-node",
    "--build",
    "--detach",
    "--rounds",
    "--part",
    "--chart",
    "--only",
    "--loader",
    "--fault",
}


def anchors(path):
    tokens = parse(path)
    titles = [tokens[i + 1].content for i, token in enumerate(tokens) if token.type == "heading_open"]
    return {re.sub(r"[^\w\- ]", "", title.lower()).replace(" ", "-") for title in titles}


def links(path):
    inline = [child for token in parse(path) for child in token.children or ()]
    targets = [token.attrs.get("href") or token.attrs.get("src") for token in inline]
    return [target for target in targets if target and "://" not in target]


@pytest.mark.parametrize("path", PAGES, ids=lambda path: path.stem)
def test_links_lead_somewhere(path):
    for link in links(path):
        file, _, anchor = link.partition("#")
        target = path.parent / (file or path.name)
        assert target.exists(), link
        assert not anchor or anchor in anchors(target), link


def test_the_readme_lists_every_page():
    assert {ROOT / link for link in links(PAGES[0])} >= set(PAGES[1:])


def flags(text):
    return set(re.findall(r"(?<![\w-])--[a-z][a-z0-9-]*", text))


@pytest.fixture(scope="module")
def helps():
    commands = [line.split("\t")[0] for line in run("__complete", "").stdout.splitlines() if "\t" in line]
    return {command: run(command, "--help").stdout for command in commands}


def declared(text):
    return set(re.findall(r"^ +(?:-\w, )?(--[\w-]+)", text, re.MULTILINE))


def test_the_docs_and_the_commands_have_the_same_flags(helps):
    documented = flags("".join(path.read_text(encoding="utf-8") for path in PAGES))
    everything = "".join(helps.values())
    assert documented - FOREIGN_FLAGS == declared(everything) == flags(everything)


def test_the_go_names_in_the_manual_exist():
    packages = ["client", "schema/tensor", "protocol", "flight", "convert", "cache"]
    exported = "".join(subprocess.check_output(["go", "doc", "-all", f"./{p}"], cwd=ROOT, text=True) for p in packages)
    declared = set(re.findall(r"(?m)^(?:func (?:\(.*?\) )?|type |const |var |\t)([A-Z]\w*)", exported))
    spans = [
        child.content
        for token in parse(ROOT / "docs/go.md")
        for child in token.children or ()
        if child.type == "code_inline"
    ]
    shown = {
        name
        for span in spans
        for name in re.findall(r"(?<![\w.])(?:client\.|flight\.|convert\.)?([A-Z][a-zA-Z]+)", span)
    }
    assert len(shown) > 40
    assert shown - declared == set()
