"""From descriptors and words to codes."""

from softbow.coding.aggregates import Fisher, SuperVector, Vlad
from softbow.coding.assignment import Hard, MixtureMembership, Soft
from softbow.coding.base import Coding
from softbow.coding.linear import LocalityConstrained, Sparse
from softbow.core.plugins import extensible

CODINGS = extensible(
    Coding, Soft, Hard, MixtureMembership, LocalityConstrained, Sparse, Fisher, Vlad, SuperVector
)
