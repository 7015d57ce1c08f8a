"""Learning words, and comparing descriptors with them."""

from softbow.codebooks.base import NoCodebook, RandomWords
from softbow.codebooks.dictionary import Dictionary
from softbow.codebooks.from_file import WordsFromFile
from softbow.codebooks.gmm import GaussianMixture
from softbow.codebooks.kmeans import KMeans
from softbow.core.registry import Registry

CODEBOOKS = Registry(KMeans, RandomWords, GaussianMixture, Dictionary, WordsFromFile, NoCodebook)
