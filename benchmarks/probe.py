"""The peer of `presets/deep`: a frozen DINOv2 and logistic regression, as a plain script.

    python -m benchmarks.probe DATA SPLITS.csv

Prints the balanced accuracy on each split of a run's splits.csv, whose paths start from DATA.
"""

import sys
from pathlib import Path

import numpy as np
import pandas as pd
import torch
from PIL import Image
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import balanced_accuracy_score
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from transformers import AutoModel

MEAN, DEVIATION = np.float32([0.485, 0.456, 0.406]), np.float32([0.229, 0.224, 0.225])


def tokens(paths):
    """Yield (images, tokens, 384) batches, class token first, at 224x224 and on every core."""
    network = AutoModel.from_pretrained("facebook/dinov2-small").eval()
    for first in range(0, len(paths), 16):
        images = (Image.open(path).convert("RGB") for path in paths[first : first + 16])
        pixels = np.float32([image.resize((224, 224), Image.BICUBIC) for image in images])
        batch = torch.from_numpy((pixels / 255 - MEAN) / DEVIATION).permute(0, 3, 1, 2)
        with torch.inference_mode():
            yield network(batch).last_hidden_state.numpy()


def features(paths):
    """The class token beside the mean patch token."""
    return np.vstack([np.hstack([own[:, 0], own[:, 1:].mean(axis=1)]) for own in tokens(paths)])


def score(features, labels, train, test, class_weight=None):
    """Return the balanced accuracy on the rows `test` of a fit to the rows `train`."""
    regression = LogisticRegression(max_iter=1000, class_weight=class_weight)
    probe = make_pipeline(StandardScaler(), regression).fit(features[train], labels[train])
    return balanced_accuracy_score(labels[test], probe.predict(features[test]))


def main(data, splits):
    table = pd.read_csv(splits, dtype=str, keep_default_na=False)
    names, firsts, table["row"] = np.unique(table.path, return_index=True, return_inverse=True)
    rows, labels = features([Path(data, name) for name in names]), table.truth.to_numpy()[firsts]
    for _, split in table.groupby(["dataset", "split"], sort=False):
        print(score(rows, labels, *(split.row[split.part == part] for part in ("train", "test"))))


if __name__ == "__main__":
    main(*sys.argv[1:])
