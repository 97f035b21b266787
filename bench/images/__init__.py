"""Times shuffled batches of decoded, cropped and flipped images, from flightsrv and from its peers."""

from bench.images.race import measure

__all__ = ["measure"]
