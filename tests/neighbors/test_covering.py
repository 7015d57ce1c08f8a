import numpy as np

from softbow.neighbors.covering import cover, similarities


def test_the_lazy_choice_equals_the_plain_greedy_one(rng):
    rows = np.float32(rng.normal(size=(60, 9)))
    similarity, weights = similarities([rows @ rows.T], 5), rng.random(60)
    covered, expected = similarity[0], []
    for _ in range(12):
        expected.append(int((np.maximum(similarity, covered) @ weights).argmax()))
        covered = np.maximum(covered, similarity[expected[-1]])
    assert cover(similarity, similarity[0], weights, 12).tolist() == expected


def test_equal_items_are_each_chosen_once():
    similarity = similarities([np.ones((3, 3), np.float32)], 64)
    assert sorted(cover(similarity, np.zeros(3), np.ones(3), 5)) == [0, 1, 2]
