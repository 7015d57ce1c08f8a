"""Listing items, reading their files, and splitting them."""

from softbow.datasets.auto import Auto
from softbow.datasets.base import Dataset
from softbow.datasets.flowers17 import Flowers17
from softbow.datasets.folders import Folders
from softbow.datasets.folds import fold_numbers
from softbow.datasets.listing import Listing
from softbow.datasets.pixels import to_float
from softbow.datasets.precomputed import Arrays
from softbow.datasets.reader import Probe, Reader
from softbow.datasets.sources import find_items
from softbow.datasets.splits import SPLITS, Given, KFold, PerClass
from softbow.datasets.table import Table
from softbow.datasets.voc_action import VocAction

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
