import os
import subprocess
import sys

import pytest
from harness import ROOT, free_addresses


@pytest.mark.parametrize(
    ("framework", "launched"),
    [
        ("torch", False),
        ("keras", False),
        ("jax", False),
        ("lightning", False),
        ("accelerate", True),
        ("transformers", True),
    ],
)
def test_a_model_learns_the_digits(framework, launched, tmp_path):
    host, port = free_addresses(1)[0].split(":")
    torchrun = ["-m", "torch.distributed.run", "--nproc-per-node=2", f"--master-addr={host}", f"--master-port={port}"]
    command = [sys.executable, *torchrun * launched, ROOT / "examples" / f"train_{framework}.py"]
    settings = {"GLOO_SOCKET_IFNAME": "lo", "OMP_NUM_THREADS": "1"}
    done = subprocess.run(command, capture_output=True, text=True, cwd=tmp_path, env=os.environ | settings)
    assert done.returncode == 0, done.stderr
    assert "ran out of data" not in done.stderr
    assert float(done.stdout.rpartition("accuracy ")[2].split()[0]) > 0.9
