"""`jagged=` with the real TorchRec. It runs in a process of its own, because importing TorchRec sets up logging."""

import subprocess
import sys

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from harness import ROOT
from manual import snippets

CHECKS = """
from torchrec.datasets.utils import Batch
from torchrec.models.dlrm import DLRMTrain

assert loss < 0.1, loss  # only the viewed items tell who clicks

data = flightsrv.make_converter({"user": [4, None, 2], "viewed": [[1, 3], None, [0]], "y": [0, 1, 2]})
tables = [torchrec.EmbeddingBagConfig(5, 4, name=key, feature_names=[key]) for key in sparse]
bags = torchrec.EmbeddingBagCollection(tables)
users, items = (bags.embedding_bags[key].weight for key in sparse)
expected = torch.stack([torch.cat([users[4], items[1] + items[3]]), torch.zeros(8), torch.cat([users[2], items[0]])])
narrow = {"transforms": {"cast": {"user": "int8", "viewed": "uint16"}}}
empty = {"shards": 4, "shard": 3, "remainder": "exact"}
for options in [{}, narrow, empty, {"shared_memory": False}, {"transform": dict, "num_workers": 1}]:
    ((ids, y),) = data.make_torch_dataloader(jagged=sparse, label="y", **options)
    assert type(ids) is torchrec.KeyedJaggedTensor and (ids.keys(), ids.stride()) == (sparse, len(y))
    assert len(y) == 3 * (options != empty)
    torch.testing.assert_close(bags(ids).values(), expected[y])

options = {"transforms": {"encode": sparse}, "features": dense, "concat": True, "jagged": sparse, "label": "clicked"}
options["collate_fn"] = lambda batch: Batch(*batch[0], batch[1])
for workers in (0, 1):
    batch = next(iter(flightsrv.make_converter("clicks.parquet").make_torch_dataloader(**options, num_workers=workers)))
    assert DLRMTrain(model)(batch.to(torch.device("cpu")))[0] < 0.1
"""


def test_the_recipe_trains_and_the_ids_reach_their_embeddings(tmp_path):
    rng = np.random.default_rng(0)
    viewed = [rng.choice(list("abcdef"), n).tolist() for n in rng.integers(0, 4, 2000)]
    columns = {"age": rng.random(2000), "price": rng.random(2000), "user": rng.integers(0, 9, 2000) << 40}
    columns |= {"viewed": viewed, "clicked": ["a" in items for items in viewed]}
    pq.write_table(pa.table(columns), tmp_path / "clicks.parquet")
    (recipe,) = (text for _, text in snippets(ROOT / "docs/recipes.md") if "DLRM(" in text)
    subprocess.run(
        [sys.executable, "-c", f"import torch\ntorch.manual_seed(0)\n{recipe}{CHECKS}"], cwd=tmp_path, check=True
    )
