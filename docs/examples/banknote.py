"""Classify banknotes as forged or genuine with C5.0, with an 80/20 train/test split.

The data is "Banknote Authentication", by Volker Lohweg and Helene Dörksen, from the UCI Machine
Learning Repository. Download it, and run:

    python banknote.py data_banknote_authentication.txt
"""

import sys

import pandas as pd
from sklearn.model_selection import train_test_split

from sapwood import C50Classifier


def main(path: str) -> None:
    banknotes = pd.read_csv(path, names=["variance", "skewness", "kurtosis", "entropy", "class"])
    y = banknotes.pop("class")
    X, X_test, y, y_test = train_test_split(banknotes, y, test_size=0.2, stratify=y, random_state=0)

    tree = C50Classifier().fit(X, y)
    print(tree.to_text(digits=4), end="\n\n")
    print(f"Test accuracy of the tree: {tree.score(X_test, y_test):.1%}")
    boosted = C50Classifier(trials=10).fit(X, y)
    print(f"Test accuracy with boosting: {boosted.score(X_test, y_test):.1%}")


if __name__ == "__main__":
    if len(sys.argv) == 2:
        main(sys.argv[1])
    else:
        print(__doc__)
