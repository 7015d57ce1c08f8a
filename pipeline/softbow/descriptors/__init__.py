"""From an image to local descriptors."""

from softbow.core.plugins import extensible
from softbow.descriptors.base import Descriptor
from softbow.descriptors.color_moments import ColorMoments
from softbow.descriptors.network import Network
from softbow.descriptors.segments import Segments
from softbow.descriptors.sift import DenseSift, OpponentSift

DESCRIPTORS = extensible(Descriptor, DenseSift, OpponentSift, Segments, ColorMoments, Network)
