"""From descriptors and words to codes."""

from softbow.coding.aggregates import Fisher, SuperVector, Vlad
from softbow.coding.assignment import Hard, MixtureMembership, Soft
from softbow.coding.linear import LocalityConstrained, Sparse

CODINGS = (Soft, Hard, MixtureMembership, LocalityConstrained, Sparse, Fisher, Vlad, SuperVector)
