"""Name three species of iris from four measurements, beside scikit-learn's GaussianNB."""

import numpy as np
from sklearn.datasets import load_iris
from sklearn.naive_bayes import GaussianNB

from spamd.bayes import Gaussian

iris = load_iris()
species = iris.target_names[iris.target]
training, test = slice(0, None, 2), slice(1, None, 2)
standard = (iris.data - iris.data[training].mean(axis=0)) / iris.data[training].std(axis=0)

for name, X in ("plain", iris.data), ("linear", 2.5 * iris.data - 4), ("sigmoid", 1 / (1 + np.exp(-standard))):
    ours = Gaussian().partial_fit(X[training], species[training])
    theirs = GaussianNB().fit(X[training], species[training])
    right = np.mean(ours.predict(X[test]) == species[test])
    gap = np.abs(ours.predict_proba(X[test]) - theirs.predict_proba(X[test])).max()
    print(f"{name}: {right:.1%} right; probabilities differ from GaussianNB's by at most {gap:.1e}")
