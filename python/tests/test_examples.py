import subprocess
import sys

import pytest
from harness import ROOT


@pytest.mark.parametrize("framework", ["torch", "keras", "jax"])
def test_a_model_learns_the_digits(framework):
    done = subprocess.run([sys.executable, ROOT / "examples" / f"train_{framework}.py"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
    assert "ran out of data" not in done.stderr
    assert float(done.stdout.rpartition("accuracy ")[2]) > 0.9
