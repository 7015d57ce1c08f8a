"""From signatures and labels to decisions."""

from softbow.classifiers.base import Classifier, NoClassifier
from softbow.classifiers.kda import Kda
from softbow.classifiers.linear import Linear
from softbow.classifiers.ridge import Ridge
from softbow.classifiers.svm import Svm
from softbow.core.plugins import extensible

CLASSIFIERS = extensible(Classifier, Svm, Kda, Linear, Ridge, NoClassifier)
