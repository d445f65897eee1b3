"""Trains on real votes, and logs top-1 accuracy, soft top-2 accuracy and mean agreement.

    python examples/crowd_votes.py tabulatedVotes.csv

In CREMA-D, three crowds named the emotion in each clip of an actor: one only heard it, one only saw
it, and one did both. The model learns to predict the third crowd's votes from the other two's.

The file is CREMA-D's processedResults/tabulatedVotes.csv, from
https://github.com/CheyneyComputerScience/CREMA-D (Cao, Cooper, Keutmann, Gur, Nenkova and Verma,
2014; ODbL 1.0). Every fifth actor is held out for validation.

This file has the votes already counted. For a table with one row for each vote, or one column for
each annotator, start with `keras_topk.count_votes`.
"""

import argparse

import keras
import numpy as np
import pandas as pd

import keras_topk

EMOTIONS = ["A", "D", "F", "H", "N", "S"]  # anger, disgust, fear, happy, neutral, sad
CHANNELS = ["1", "2", "3"]  # a row id's first digit: voice, face, both


def read_votes(path):
    """Returns the clips' names, and their vote counts in the shape (clips, channels, emotions)."""
    table = pd.read_csv(path, dtype=str, skipinitialspace=True).dropna(how="all")
    table = table.rename(columns=str.strip).apply(lambda column: column.str.strip())
    if missing := {"fileName", *EMOTIONS} - set(table.columns):
        raise ValueError(f"its comma-separated header has no columns {sorted(missing)}")
    channels = table.iloc[:, 0].str[0]
    votes = table[EMOTIONS].astype(float).set_index([table["fileName"], channels])
    clips = sorted(set(table["fileName"].dropna()))
    if not clips:
        raise ValueError("it has no clips")
    if len(votes) != 3 * len(clips) or votes.index.has_duplicates:
        raise ValueError("each clip needs three rows, whose ids start with 1, 2 and 3")
    votes = votes.reindex(pd.MultiIndex.from_product([clips, CHANNELS]))
    usable = (votes >= 0).all(axis=1) & (votes.sum(axis=1) > 0)
    if not usable.all():
        raise ValueError(f"votes are missing or negative for (clip, channel) {usable.idxmin()}")
    return clips, votes.to_numpy().reshape(len(clips), 3, len(EMOTIONS))


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("path", help="CREMA-D's tabulatedVotes.csv")
    path = parser.parse_args().path
    try:
        clips, votes = read_votes(path)
    except (OSError, ValueError) as error:
        parser.error(f"cannot read {path}: {error}")

    shares = votes / votes.sum(axis=-1, keepdims=True)
    x = shares[:, :2].reshape(len(clips), -1)  # the crowds that only heard or only saw
    y = shares[:, 2]  # the crowd that did both
    _, actors = np.unique([clip.split("_")[0] for clip in clips], return_inverse=True)
    held_out = actors % 5 == 0
    if held_out.all():
        parser.error(f"{path} needs clips of at least two actors")

    keras.utils.set_random_seed(0)
    model = keras.Sequential(
        [
            keras.Input((x.shape[1],)),
            keras.layers.Dense(32, activation="relu"),
            keras.layers.Dense(len(EMOTIONS), activation="softmax"),
        ]
    )
    metrics = [
        keras_topk.TopKCategoricalAccuracy(k=1),
        keras_topk.SoftTopKAccuracy(k=2),
        keras_topk.MeanAgreement(),
    ]
    model.compile(keras.optimizers.Adam(3e-3), "categorical_crossentropy", metrics=metrics)
    model.fit(
        x[~held_out],
        y[~held_out],
        batch_size=64,
        epochs=10,
        validation_data=(x[held_out], y[held_out]),
        verbose=2,
    )


if __name__ == "__main__":
    main()
