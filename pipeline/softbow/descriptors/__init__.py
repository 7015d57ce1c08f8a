"""From an image to local descriptors."""

from softbow.descriptors.color_moments import ColorMoments
from softbow.descriptors.segments import Segments
from softbow.descriptors.sift import DenseSift, OpponentSift

DESCRIPTORS = (DenseSift, OpponentSift, Segments, ColorMoments)
