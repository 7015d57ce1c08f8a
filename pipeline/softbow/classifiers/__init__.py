"""From signatures and labels to decisions."""

from softbow.classifiers.base import NoClassifier
from softbow.classifiers.kda import Kda
from softbow.classifiers.linear import Linear
from softbow.classifiers.svm import Svm

CLASSIFIERS = (Svm, Kda, Linear, NoClassifier)
