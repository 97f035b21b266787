"""Reads the README and the docs, and runs their snippets as they are written."""

import os
import signal
import subprocess
from contextlib import ExitStack, suppress

from harness import BINARY, ROOT
from markdown_it import MarkdownIt

PAGES = [ROOT / "README.md", ROOT / "CHANGELOG.md", ROOT / "CONTRIBUTING.md", *sorted(ROOT.glob("docs/*.md"))]


def parse(path):
    return MarkdownIt().enable("table").parse(path.read_text(encoding="utf-8"))


def snippets(path):
    """Returns the language and the text of each. A block with no language is a picture or some output."""
    return [(token.info, token.content) for token in parse(path) if token.type == "fence" and token.info]


class Page(ExitStack):
    """Hands out a page's snippets in order, and fails at its end if any is left."""

    def __init__(self, name):
        super().__init__()
        (path,) = (path for path in PAGES if path.stem == name)
        self._left = snippets(path)

    def __exit__(self, failure, *rest):
        super().__exit__(failure, *rest)
        assert failure or self._left == [], "no test runs these"

    def text(self, language, replace=None):
        """`replace` puts the test's own loopback addresses and folders in place of the page's."""
        found, text = self._left.pop(0)
        assert found == language, text
        for old, new in (replace or {}).items():
            assert old in text
            text = text.replace(old, str(new))
        return text

    def python(self, replace=None, /, **names):
        exec(self.text("python", replace), names)
        return names

    def shell(self, replace=None, **options):
        """Returns what it printed."""
        process = self._start(replace, **options)
        printed, _ = process.communicate()
        assert process.returncode == 0
        return printed

    def serve(self, replace=None, **options):
        """Is for a snippet that ends with a server, which runs until the page ends. Returns its URI."""
        for line in self._start(replace, **options).stdout:
            if line.startswith("listening on "):
                return line.split()[-1]
        raise AssertionError("no server started")

    def _start(self, replace, **options):
        settings = {"PATH": f"{BINARY.parent}:{os.environ['PATH']}", "FLIGHTSRV_LISTEN": "127.0.0.1:0"}
        command = ["bash", "-euc", self.text("sh", replace)]
        options |= {"env": os.environ | settings, "stdout": subprocess.PIPE, "text": True, "start_new_session": True}
        process = self.enter_context(subprocess.Popen(command, **options))
        self.callback(_end, process)
        return process


def _end(process):
    if process.poll() is None:
        with suppress(ProcessLookupError):
            os.killpg(process.pid, signal.SIGKILL)
