"""Each stage beside its peer, on one core. Every function yields rows of the table."""

import warnings
from functools import partial

import faiss
import numpy as np
from sklearn.decomposition import sparse_encode
from sklearn.exceptions import ConvergenceWarning
from sklearn.metrics.pairwise import chi2_kernel

import softbow
from benchmarks import vlfeat
from benchmarks.timing import Row, in_turns, timed
from softbow.classifiers.kernels import KERNELS
from softbow.codebooks import KMeans
from softbow.codebooks.codebook import Codebook, Query
from softbow.coding import Fisher, Hard, LocalityConstrained, Soft, Sparse, Vlad
from softbow.descriptors.sift import DenseSift
from softbow.model.encoder import CodebookEncoder
from softbow.pooling import Average, Max
from tests.reference import learn


def encoding(items, state, codings, pooling):
    """A routine that gives every item's first signature, as the encode stage computes it."""
    codebook, encoders = Codebook(state), [CodebookEncoder(coding, pooling) for coding in codings]
    return lambda: [CodebookEncoder.signatures(encoders, *item, codebook)[0][0] for item in items]


def sift(work):
    images, method = work.images[:10], DenseSift()
    seconds, found = in_turns(
        work.rounds,
        lambda: [len(method.describe(image).values) for image in images],
        lambda: [len(softbow.dense_sift(image)[0]) for image in images],
        lambda: [len(vlfeat.dense_sift(image)[0]) for image in images],
    )
    (stage, public, theirs), peer = seconds / len(images), "VLFeat, flat window"
    notes = f"{found[0][0]} and {found[2][0]} descriptors"
    yield Row("dense SIFT in a run, a 300x240 image", stage, peer, theirs, notes)
    yield Row("`dense_sift`, which also checks and scales the pixels", public, peer, theirs)


def nearest(work):
    values = work.values
    for words in (work.words, work.learn_words(4000)):
        seconds, (*codes, _) = in_turns(
            work.size(7, 1),
            partial(softbow.soft_assign, values, words),
            partial(softbow.soft_assign, values, words, exact=True),
            partial(faiss.knn, values, words, 5),
        )
        *ours, theirs = seconds / len(values)
        truth = np.vstack([_five_nearest(run, words) for run in np.array_split(values, 20)])
        for mode, time, found in zip(("", ", `exact`"), ours, codes, strict=True):
            equal = (np.sort(found.indices.reshape(-1, 5)) == truth).all(axis=1).mean()
            name = f"`soft_assign`, 5 of {len(words):,} words{mode}, a descriptor"
            notes = f"{equal:.3%} of neighbor sets equal float64's"
            yield Row(name, time, "`faiss.knn` alone", theirs, notes, words.size)


def _five_nearest(values, words):
    words = words.astype(float)
    return np.sort(np.argpartition((words**2).sum(axis=1) - 2 * values @ words.T, 4)[:, :5])


def all_words(work):
    words, out = work.words, np.empty((len(work.items[0][0]), len(work.words)), np.float32)
    seconds, _ = in_turns(
        work.rounds,
        encoding(work.items, {"words": words}, [Soft(neighbors="all", beta=30)], Max()),
        lambda: [np.matmul(values, words.T, out=out) for values, _ in work.items],
    )
    ours, theirs = seconds / len(work.values)
    name, notes = (
        "soft over 1,000 words with pooling, a descriptor",
        f"{ours / theirs:.2f}x its time",
    )
    yield Row(name, ours, "the bare matrix product", theirs, notes, words.size)


def codings(work):
    compared = {
        "hard": [Hard()],
        "LLC, 5 neighbors": [LocalityConstrained()],
        "soft over all words": [Soft(neighbors="all", beta=30)],
        "sparse": [Sparse()],
        "localized soft at 8 betas": [Soft(beta=beta) for beta in (0, 1, 5, 10, 20, 30, 60, 90)],
    }
    state, arms = {"words": work.words}, [[Soft(beta=10)], *compared.values()]
    seconds, _ = in_turns(work.size(9, 1), *(encoding(work.items, state, a, Max()) for a in arms))
    soft, *others = seconds / len(work.values)
    for name, time in zip(compared, others, strict=True):
        notes = f"{time / soft:.2f}x its time"
        yield Row(f"{name}, with pooling, a descriptor", time, "our localized soft", soft, notes)


def sparse(work):
    values, words, coding = work.values[:: work.size(140, 200)].copy(), work.words, Sparse()
    codebook, gram = Codebook({"words": words}), words @ words.T
    # scikit-learn halves the squared error, and so the penalty.
    peer = partial(sparse_encode, values, words, gram=gram, alpha=coding.penalty / 2)
    warnings.simplefilter("ignore", ConvergenceWarning)  # The objectives are compared below.
    algorithms = ("lasso_lars", "lasso_cd")
    seconds, codes = in_turns(
        work.size(3, 1),
        lambda: coding.encode(Query(codebook, values)).matrix(len(words)),
        *(partial(peer, algorithm=algorithm) for algorithm in algorithms),
    )
    objectives = [((values - u @ words) ** 2).sum() + coding.penalty * abs(u).sum() for u in codes]
    best, seconds = 1 + seconds[1:].argmin(), seconds / len(values)
    peer_name = f"`sparse_encode`, {algorithms[best - 1]}"
    notes = f"objective {objectives[0] / objectives[best] - 1:+.4%} against the peer's"
    yield Row("sparse coding, a descriptor", seconds[0], peer_name, seconds[best], notes)


def kmeans(work):
    sample, size = work.sample, work.size(1000, 200)

    def error(words):
        return faiss.knn(work.values, words, 1)[0].mean()

    def ours(steps):
        return learn(KMeans(size=size, steps=steps), np.array_split(sample, 4), seed=0)["words"]

    def theirs(iterations, start=None):
        peer = faiss.Kmeans(sample.shape[1], size, niter=iterations)
        peer.train(sample, init_centroids=start)
        return peer.centroids

    steps, iterations = KMeans(size=size).step_count(), faiss.ClusteringParameters().niter
    ours(1)
    (our_time, words), (their_time, target) = (
        timed(lambda: ours(steps)),
        timed(lambda: theirs(iterations)),
    )
    name, target = f"k-means, {size:,} words of {len(sample):,} descriptors", error(target)
    notes = f"held-out error {error(words) / target - 1:+.2%} against the peer's; one run each"
    yield Row(f"{name}, defaults", our_time, "`faiss.Kmeans`", their_time, notes)

    fewest, words = 1, theirs(1)
    while error(words) > 1.01 * target and fewest < iterations:
        fewest, words = fewest + 1, theirs(1, words)
    steps = next((n for n in range(4, steps, 2) if error(ours(n)) <= 1.01 * target), steps)
    seconds, found = in_turns(work.size(2, 1), lambda: ours(steps), lambda: theirs(fewest))
    errors = " and ".join(f"{error(words) / target - 1:+.2%}" for words in found)
    notes = f"{steps} steps and {fewest} iterations; errors {errors}"
    yield Row(
        "k-means, to within 1% of that peer's error",
        seconds[0],
        "`faiss.Kmeans`",
        seconds[1],
        notes,
    )


def aggregates(work):
    items, state = work.reduced
    mixture = [state[name].astype(np.float32) for name in ("words", "variances", "priors")]

    def vlad(values):
        codes = np.zeros((len(values), len(mixture[0])), np.float32)
        codes[np.arange(len(values)), faiss.knn(values, mixture[0], 1)[1][:, 0]] = 1
        return vlfeat.vlad(values, mixture[0], codes)

    for name, coding, peer_name, peer in (
        ("Fisher vector", Fisher(), "VLFeat", lambda values: vlfeat.fisher(values, *mixture)),
        ("VLAD", Vlad(), "VLFeat, assigned by `faiss.knn`", vlad),
    ):
        seconds, results = in_turns(
            work.size(7, 1),
            encoding(items, state, [coding], Average(pyramid=1)),
            lambda peer=peer: [peer(values) for values, _ in items],
        )
        ours, theirs = seconds / len(work.values)
        notes = f"largest difference {np.abs(np.subtract(*results)).max():.1e}"
        yield Row(f"{name}, 256 words of 80 values, a descriptor", ours, peer_name, theirs, notes)


def chi2(work):
    count, kernel = work.size(250, 20), KERNELS["chi2"]
    parts = np.array_split(work.sample[: 400 * count], 2 * count)
    bags = [(values, np.zeros((len(values), 2), np.float32)) for values in parts]
    coding, pooling = Soft(neighbors="all", beta=30), Average(pyramid=1, norm="l1")
    left, right = np.split(np.array(encoding(bags, {"words": work.words}, [coding], pooling)()), 2)
    seconds, results = in_turns(
        work.rounds,
        lambda: kernel.finish(kernel.sums(left, right), 1.0),
        lambda: chi2_kernel(left, right),
    )
    name = f"chi-squared kernel, {count} by {count} signatures of 1,000 values"
    notes = f"largest difference {np.abs(np.subtract(*results)).max():.1e}"
    yield Row(name, seconds[0], "`chi2_kernel`", seconds[1], notes)
