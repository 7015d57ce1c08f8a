"""Learning words, and finding the ones near a descriptor."""

from softbow.codebooks.base import RandomWords
from softbow.codebooks.dictionary import Dictionary
from softbow.codebooks.from_file import WordsFromFile
from softbow.codebooks.gmm import GaussianMixture
from softbow.codebooks.kmeans import KMeans

CODEBOOKS = (KMeans, RandomWords, GaussianMixture, Dictionary, WordsFromFile)
