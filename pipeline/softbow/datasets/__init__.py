"""Listing items, reading their files, and splitting them."""

from softbow.core.registry import Registry
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.layouts.flowers17 import Flowers17
from softbow.datasets.layouts.folders import Folders
from softbow.datasets.layouts.precomputed import Arrays
from softbow.datasets.layouts.table import Table
from softbow.datasets.layouts.voc_action import VocAction

DATASETS = Registry(Auto, Folders, Table, Flowers17, VocAction, Arrays)
