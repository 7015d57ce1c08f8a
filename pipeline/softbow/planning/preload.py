"""What a node imports once, before it forks its workers."""

import cv2  # noqa: F401
import zarr  # noqa: F401

from softbow.planning import runner  # noqa: F401
