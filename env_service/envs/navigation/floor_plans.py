"""Reads a floor plan: a ROS map_server YAML file with its image, a bare image, or a text map."""

import io
import warnings
from collections.abc import Container
from difflib import get_close_matches
from typing import Annotated, Literal, NamedTuple

import numpy as np
from PIL import Image, UnidentifiedImageError
from pydantic import BeforeValidator, Field

from env_service.base import Probability
from env_service.envs.tabular.maps import HOLE, WALL, WATER, read_map
from stepwire.core.arrays import Array, Flags
from stepwire.core.files import File
from stepwire.core.validation import Fields
from stepwire.errors import InvalidInputError, LimitError

FREE, OCCUPIED, UNKNOWN = range(3)
MAX_PIXELS = 8192 * 8192

_IMAGES = ".pgm", ".png", ".bmp", ".pbm", ".ppm", ".pnm", ".jpg", ".jpeg"
_TEXT_RESOLUTION, _IMAGE_RESOLUTION = 0.5, 0.05
_UNSEEN_GREY = 205  # what ROS's map savers write for a cell that was never seen
_MISSPELT = 0.9  # how alike two keys are, from 0 to 1, if one letter of six is missing
_ANY_CASE = BeforeValidator(lambda value: str(value).lower())


class FloorPlan(NamedTuple):
    """An occupancy grid, and where it lies."""

    cells: Array
    """FREE, OCCUPIED or UNKNOWN, indexed [y, x] from the bottom left."""
    resolution: float
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    """The bottom left corner's x and y, and the map's rotation about it."""
    unseen: Flags | bool = False
    """Where the mapping never looked. The `free_thresh` that Nav2 Humble saves calls that free."""

    def blocked(self) -> Flags:
        """Where a robot may not be. If all the free cells look unseen, grey is just the floor."""
        mapped = (self.cells == FREE) & np.logical_not(self.unseen)
        return ~mapped if mapped.any() else self.cells != FREE


class RosMap(Fields):
    """The keys of a ROS map_server YAML file."""

    resolution: Annotated[float, Field(gt=0)]
    origin: tuple[float, float, float] = (0.0, 0.0, 0.0)
    negate: bool = False
    occupied_thresh: Probability = 0.65
    free_thresh: Probability = 0.196
    mode: Annotated[Literal["trinary", "scale", "raw"], _ANY_CASE] = "trinary"


def read_plan(file: File, image: File | None, resolution: float | None) -> FloorPlan:
    if file.is_yaml():
        keys = file.mapping()
        if not image:
            raise file.error("the key image is missing")
        try:
            known = {key: value for key, value in keys.items() if _is_meant(key, keys)}
            ros = RosMap.parse(known | ({"resolution": resolution} if resolution else {}), "key")
        except InvalidInputError as error:
            raise file.error(str(error)) from None
        if ros.free_thresh > ros.occupied_thresh:
            raise file.error("free_thresh is above occupied_thresh")
        return _classify(image, ros)
    if file.name.lower().endswith(_IMAGES):
        return _classify(file, RosMap(resolution=resolution or _IMAGE_RESOLUTION))
    blocked = np.isin(read_map(file), [WALL, HOLE, WATER])
    return FloorPlan(blocked[::-1].astype(np.uint8), resolution or _TEXT_RESOLUTION)


def _is_meant(key: str, keys: Container[str]) -> bool:
    """Whether a key is map_server's, or misspells one that is missing. Any other is ignored."""
    missing = [name for name in RosMap.model_fields if name not in keys]
    alike = get_close_matches(key.replace("threshold", "thresh"), missing, cutoff=_MISSPELT)
    return key in RosMap.model_fields or bool(alike)


def _classify(file: File, ros: RosMap) -> FloorPlan:
    """Classify pixels as map_server does, except that a cost between the thresholds is unknown."""
    levels, white, opaque = _shades(file)
    shades = np.arange(white + 1) / white
    if ros.mode == "raw":  # a pixel is a percentage
        percent = np.rint(255 * shades)
        darkness = np.where(percent <= 100, percent / 100, np.nan)
    else:
        darkness = shades if ros.negate else 1 - shades
    kinds = np.full(len(shades), UNKNOWN, np.uint8)
    kinds[darkness <= ros.free_thresh] = FREE
    kinds[darkness >= ros.occupied_thresh] = OCCUPIED
    cells = np.where(opaque, kinds[levels], np.uint8(UNKNOWN))
    unseen = (np.rint(255 * shades) == _UNSEEN_GREY)[levels]
    return FloorPlan(cells[::-1], ros.resolution, ros.origin, unseen[::-1])


def _shades(file: File) -> tuple[Array, int, Array]:
    """Each pixel's lightness, the lightness of white, and whether each pixel is opaque."""
    try:
        with warnings.catch_warnings(action="ignore", category=Image.DecompressionBombWarning):
            image = Image.open(io.BytesIO(file.content), formats=["PPM", "PNG", "BMP", "JPEG"])
        if image.width * image.height > MAX_PIXELS:
            raise Image.DecompressionBombError
        if image.mode.startswith("I"):
            return np.asarray(image).clip(0, 65535), 65535, np.array(True)
        if image.mode == "L" and not image.has_transparency_data:
            return np.asarray(image), 255, np.array(True)
        pixels = np.asarray(image.convert("RGBA"))
    except Image.DecompressionBombError:
        raise LimitError(f"{file.name} is too large: the limit is {MAX_PIXELS:,} pixels") from None
    except UnidentifiedImageError:
        raise file.error("this is not a PGM, PNG, BMP or JPEG image") from None
    except (OSError, ValueError, SyntaxError) as error:
        raise file.error(f"the image is damaged: {error}") from None
    return pixels[:, :, :3].sum(axis=2, dtype=np.uint16), 3 * 255, pixels[:, :, 3] == 255
