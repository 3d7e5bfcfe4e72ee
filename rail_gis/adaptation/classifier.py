"""A linear classifier on thumbnail features, with its validation on held-out decisions."""

from dataclasses import dataclass

import numpy as np
from scipy.optimize import minimize_scalar
from scipy.special import log_softmax, softmax
from sklearn.linear_model import LogisticRegression
from sklearn.metrics import recall_score
from sklearn.model_selection import StratifiedKFold
from sklearn.neighbors import NearestNeighbors
from sklearn.pipeline import Pipeline, make_pipeline
from sklearn.preprocessing import Normalizer, StandardScaler
from sklearn.utils.class_weight import compute_sample_weight

from rail_gis.array_types import Array

MIN_CLASS_DECISIONS = 5
"""The decisions that a class needs: one for each fold of the cross-validation."""
MIN_ACCURACY = 0.75
"""The balanced accuracy that a classifier needs, however poor the model is."""

_L2_PENALTY = 0.1  # for feature vectors of length 1
_MAX_ASSUMED_WEIGHT = 0.1  # of one decision
_TEMPERATURE_RANGE = (0.3, 3.0)
_NEIGHBOUR_COUNT = 3
_MAX_DISTANCE_RATIO = 1.1  # of the largest distance between a decided asset and its neighbours


@dataclass(frozen=True)
class DecisionClassifier:
    """A classifier that is fitted to decisions.

    Attributes:
        classes: The class names, in the order of `predict_probability`.
        accuracy: Its balanced accuracy on held-out decisions.
        accuracy_before: The balanced accuracy of the model's own answers on the same decisions.
    """

    classes: list[str]
    accuracy: float
    accuracy_before: float
    _scaler: Pipeline
    _regression: LogisticRegression
    _temperature: float
    _neighbours: NearestNeighbors
    _max_distance: float

    @property
    def is_better(self) -> bool:
        return self.accuracy > self.accuracy_before and self.accuracy >= MIN_ACCURACY

    def predict_probability(self, features: Array) -> Array:
        """Return (N, classes) probabilities for (N, features); NaN for a row unlike every decided asset."""
        vectors = self._scaler.transform(features)
        is_similar = self._neighbours.kneighbors(vectors)[0].mean(axis=1) <= self._max_distance
        probability = softmax(self._regression.predict_log_proba(vectors) / self._temperature, axis=1)
        return np.where(is_similar[:, None], probability, np.nan)


def select_learnable(labels: Array) -> Array:
    """Return a mask of the `labels` whose class has enough decisions; all False unless two classes have."""
    classes, counts = np.unique(labels, return_counts=True)
    learnable = classes[counts >= MIN_CLASS_DECISIONS]
    return np.isin(labels, learnable) & (len(learnable) > 1)


def fit_classifier(
    features: Array, labels: Array, model_labels: Array, assumed_features: Array, assumed_label: str
) -> DecisionClassifier:
    """Fit and cross-validate a classifier.

    The queue shows the difficult assets, so decisions alone would not teach what an ordinary one looks like.
    Undecided assets that the model finds ordinary supply that, with a low weight.

    Args:
        features: (N, features) of the decided assets that `select_learnable` selects.
        labels: (N,) the reviewer's class of each.
        model_labels: (N,) the class that the model gave each.
        assumed_features: (M, features) of undecided assets, which are used for fitting only.
        assumed_label: The class that the model gave those. Unless it is in `labels`, M must be 0.
    """
    scaler, classes = make_pipeline(StandardScaler(), Normalizer()), np.unique(labels)
    vectors, assumed_vectors = np.split(
        scaler.fit_transform(np.vstack([features, assumed_features])), [len(labels)]
    )

    def fit_regression(rows: Array) -> LogisticRegression:
        weights, count = compute_sample_weight("balanced", labels[rows]), len(assumed_vectors)
        is_assumed_class = labels[rows] == assumed_label
        class_weight = len(rows) / len(classes)
        assumed_weight = min(class_weight / 2 / max(count, 1), _MAX_ASSUMED_WEIGHT)
        weights[is_assumed_class] *= 1 - count * assumed_weight / class_weight
        return LogisticRegression(alpha=_L2_PENALTY).fit(
            np.vstack([vectors[rows], assumed_vectors]),
            [*labels[rows], *[assumed_label] * count],
            sample_weight=[*weights, *[assumed_weight] * count],
        )

    held_out = np.empty((len(labels), len(classes)))
    folds = StratifiedKFold(MIN_CLASS_DECISIONS, shuffle=True, random_state=0)
    for training_rows, test_rows in folds.split(vectors, labels):
        held_out[test_rows] = fit_regression(training_rows).predict_log_proba(vectors[test_rows])
    accuracy, accuracy_before = (
        float(recall_score(labels, predicted, labels=classes, average="macro"))
        for predicted in (classes[held_out.argmax(axis=1)], model_labels)
    )
    is_label = labels[:, None] == classes
    temperature = minimize_scalar(
        lambda value: -log_softmax(held_out / value, axis=1)[is_label].sum(), bounds=_TEMPERATURE_RANGE
    ).x
    neighbours = NearestNeighbors(n_neighbors=_NEIGHBOUR_COUNT).fit(vectors)
    return DecisionClassifier(
        classes.tolist(),
        accuracy,
        accuracy_before,
        scaler,
        fit_regression(np.arange(len(labels))),
        temperature,
        neighbours,
        _MAX_DISTANCE_RATIO * neighbours.kneighbors()[0].mean(axis=1).max(),
    )
