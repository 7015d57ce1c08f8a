"""Listing items, reading their files, and splitting them."""

from softbow.datasets.base import Dataset
from softbow.datasets.folds import fold_numbers
from softbow.datasets.layouts.auto import Auto
from softbow.datasets.layouts.flowers17 import Flowers17
from softbow.datasets.layouts.folders import Folders
from softbow.datasets.layouts.precomputed import Arrays
from softbow.datasets.layouts.table import Table
from softbow.datasets.layouts.voc_action import VocAction
from softbow.datasets.listing import Listing
from softbow.datasets.readers.pixels import to_float
from softbow.datasets.readers.reader import Probe, Reader
from softbow.datasets.sources import find_items
from softbow.datasets.splits import SPLITS, Given, KFold, PerClass

DATASETS = (Auto, Folders, Table, Flowers17, VocAction, Arrays)

__all__ = [
    "DATASETS",
    "SPLITS",
    "Dataset",
    "Given",
    "KFold",
    "Listing",
    "PerClass",
    "Probe",
    "Reader",
    "find_items",
    "fold_numbers",
    "to_float",
]
