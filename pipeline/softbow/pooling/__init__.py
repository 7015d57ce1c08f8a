"""From codes to signatures."""

from softbow.pooling.operators import Average, Max, MixOrder, Presence, Sum

POOLINGS = (Max, Average, Sum, MixOrder, Presence)
