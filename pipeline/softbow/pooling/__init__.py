"""From codes to signatures."""

from softbow.core.plugins import extensible
from softbow.pooling.base import Pooling
from softbow.pooling.operators import Average, Max, MixOrder, Presence, Sum

POOLINGS = extensible(Pooling, Max, Average, Sum, MixOrder, Presence)
