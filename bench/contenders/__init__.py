"""The loaders that are compared, each with the fastest settings that were found for it.

A loader imports its library when it is opened, since no one environment has them all.
"""

from bench.contenders import grain, hugging_face, in_ram, lance, litdata, mosaic, ours, petastorm, ray, webdataset

LIBRARIES = [
    hugging_face.CONTENDER,
    ray.CONTENDER,
    lance.CONTENDER,
    grain.CONTENDER,
    mosaic.CONTENDER,
    ray.LOCAL,
    petastorm.CONTENDER,
    litdata.CONTENDER,
    webdataset.CONTENDER,
]
IN_RAM = [in_ram.NUMPY, in_ram.TUNED_NUMPY, in_ram.PYARROW, in_ram.TUNED_PYARROW]
CONTENDERS = {contender.key: contender for contender in [ours.READER, ours.TORCH, ours.GRPC, *IN_RAM, *LIBRARIES]}
