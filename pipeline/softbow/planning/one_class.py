"""Turning an arm into a model of what is normal, when its training items are all of one class."""

from dataclasses import replace

import numpy as np

from softbow.classifiers.one_class import MaxAndError, OneClass
from softbow.codebooks.kmeans import KMeans
from softbow.coding.assignment import Soft
from softbow.config.arm import Arm, Channel
from softbow.core.errors import InputError
from softbow.core.text import counted
from softbow.core.truth import class_sizes
from softbow.datasets.layouts.class_folders import mask_notes
from softbow.datasets.listing import Listing

WORDS = KMeans(size=1000, sample=100_000, steps=6, shrink=True)
ENOUGH_ITEMS = 30


def only_class(arm: Arm, listing: Listing) -> str | None:
    """Return the class of the training items, if they all have the same one."""
    if not arm.supervised or listing.multilabel or not listing.classes:
        return None
    truth = listing.truth
    if (scheme := arm.dataset.split_scheme(listing)).has_test_part:
        truth = truth[scheme.draw(listing, listing.labelled, arm.seed)[0].train]
    [trained] = class_sizes(truth).nonzero()
    return listing.classes[trained[0]] if len(trained) == 1 else None


def as_one_class(arm: Arm, listing: Listing, name: str) -> tuple[Arm, Listing]:
    """Keep the arm's descriptors and transforms, and replace the rest. Drop unlabelled items."""
    if arm.classifier.recalls():
        raise InputError(
            f'classifier.recall needs defects to train on, and all training items are "{name}". '
            "Leave it out, and read a threshold of novelty from operating_points.csv."
        )
    notes = [
        f'The training items are all "{name}", so the model learns what is normal, and calls what '
        f'its words cannot reconstruct "not {name}". Of the config, it takes the descriptors and '
        "the transforms."
    ]
    if unlabelled := np.count_nonzero(~listing.labelled):
        notes.append(f"Not used: {counted(int(unlabelled), 'item')} without a label.")
        names, listing = listing.names, listing.only(listing.labelled)
        outdated = {*mask_notes(names)} - {*mask_notes(listing.names)}
        listing = replace(listing, notes=[note for note in listing.notes if note not in outdated])
    with_words = [channel for channel in arm.channels if channel.codebook.has_words]
    channels: dict[object, Channel] = {}
    for channel in with_words or arm.channels[:1]:
        coding = Soft(neighbors=5, beta=10 / channel.transform.scale**2)
        own = replace(channel, codebook=WORDS, coding=coding, pooling=MaxAndError(pyramid=(1,)))
        channels.setdefault((channel.descriptor, channel.transform), own)
    arm = replace(arm, channels=(*channels.values(),), classifier=OneClass(), notes=(*notes,))
    return arm, listing.as_normal_and_other([name, f"not {name}"])
