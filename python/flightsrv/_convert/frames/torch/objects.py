"""Puts the objects of torchvision's COCO and VOC datasets in forms that can follow a crop.

Every row gets the same keys, because dicts that differ are stored as JSON, which has no fields to mark.
"""

import json
from collections.abc import Mapping
from typing import Any

import numpy as np

from ...._client import JSON

_CORNERS = ("xmin", "ymin", "xmax", "ymax")
_WRAPPER_KEYS = ("area", "bbox", "boxes", "category_id", "image_id", "iscrowd", "labels", "masks", "segmentation")
_WRAPPER_DEFAULT_KEYS = ("boxes", "image_id", "labels")


class CocoObjects:
    """The targets of a CocoDetection: lists of objects, or dicts of lists if it is wrapped."""

    def __init__(self, dataset: Any) -> None:
        objects = dataset.coco.anns.values()
        self._keys = list(dict.fromkeys(key for each in objects for key in each))
        self._has_polygons = any(_is_polygons(each.get("segmentation")) for each in objects)
        self._has_rle = any(isinstance(each.get("segmentation"), dict) for each in objects)
        self._keypoint_values = max((len(each.get("keypoints") or ()) for each in objects), default=0)
        wanted = getattr(dataset, "_target_keys", None) or _WRAPPER_DEFAULT_KEYS
        self._wrapper_keys = sorted(_WRAPPER_KEYS if wanted == "all" else wanted)

    @property
    def marks(self) -> dict[str, JSON]:
        points: JSON = {"kind": "points"}
        return {"bbox": {"kind": "boxes", "format": "xywh"}, "polygons": points, "keypoints": points}

    def fits(self, target: object) -> bool:
        """Returns False for captions, and for what a transform has made of a target."""
        if isinstance(target, dict):
            return target.keys() == {"image_id"} or target.keys() >= set(self._wrapper_keys)
        return isinstance(target, list) and all(isinstance(each, dict) for each in target)

    def arrange(self, target: Any) -> Any:
        return self._wrapped(target) if isinstance(target, dict) else list(map(self._object, target))

    def polygon_shape(self, arranged: Any) -> list[int | None] | None:
        """Undeclared, polygons that happen to have equal lengths would get a fixed shape, and pass for keypoints."""
        if isinstance(arranged, dict):
            return [None, None, None, 2] if any(arranged.get("polygons", ())) else None
        return [None, None, 2] if self.fits(arranged) and any(each.get("polygons") for each in arranged) else None

    def _object(self, given: Mapping[str, Any]) -> dict[str, Any]:
        fields = {key: given.get(key, 0 if key in ("iscrowd", "num_keypoints") else None) for key in self._keys}
        keypoints = fields.pop("keypoints", None) or ()
        if self._keypoint_values:
            fields["keypoints"] = np.zeros((-(-self._keypoint_values // 3), 3), np.float32)
            fields["keypoints"].flat[: len(keypoints)] = keypoints
        outline = self._outline(fields.pop("segmentation", None))
        return fields | outline

    def _wrapped(self, target: Mapping[str, Any]) -> dict[str, Any]:
        # For a picture without objects, the wrapper gives only image_id, even if that was not asked for.
        fields = {key: target.get(key, []) for key in self._wrapper_keys}
        if "segmentation" in fields:
            outlines = [self._outline(each) for each in fields.pop("segmentation")]
            fields |= {key: [outline[key] for outline in outlines] for key in self._outline(None)}
        return fields | {key: value for key, value in target.items() if key not in _WRAPPER_KEYS}

    def _outline(self, segmentation: Any) -> dict[str, Any]:
        fields: dict[str, Any] = {}
        if self._has_polygons:
            polygons = segmentation if _is_polygons(segmentation) else []
            polygons = polygons if not polygons or isinstance(polygons[0], list) else [polygons]
            fields["polygons"] = [np.array(xy[: len(xy) // 2 * 2], np.float32).reshape(-1, 2) for xy in polygons]
        if self._has_rle:
            fields["rle"] = json.dumps(segmentation) if isinstance(segmentation, dict) else ""
        return fields


class VocObjects:
    """The targets of a VOCDetection, in which every value is text."""

    @property
    def marks(self) -> dict[str, JSON]:
        return {"boxes": {"kind": "boxes", "format": "xyxy"}}

    def fits(self, target: object) -> bool:
        return isinstance(target, dict) and "annotation" in target

    def arrange(self, target: Any) -> Any:
        objects = target["annotation"]["object"]
        found = {
            "boxes": [np.array([each["bndbox"][corner] for corner in _CORNERS], np.float32) for each in objects],
            "names": [each.get("name", "") for each in objects],
            "difficult": [each.get("difficult") == "1" for each in objects],
        }
        return found | target | {"annotation": json.dumps(target["annotation"])}


def _is_polygons(segmentation: object) -> bool:
    return isinstance(segmentation, list) and any(segmentation)
