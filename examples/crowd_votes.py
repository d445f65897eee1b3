"""Learns the emotion that people see and hear in a clip from what others only heard or only saw.

    python examples/crowd_votes.py tabulatedVotes.csv

The file is CREMA-D's processedResults/tabulatedVotes.csv, from
https://github.com/CheyneyComputerScience/CREMA-D (Cao, Cooper, Keutmann, Gur, Nenkova and Verma,
2014; ODbL 1.0). Every fifth actor is held out for validation.
"""

import argparse

import keras
import numpy as np
import pandas as pd

import keras_topk

EMOTIONS = ["A", "D", "F", "H", "N", "S"]  # anger, disgust, fear, happy, neutral, sad
CHANNELS = ["1", "2", "3"]  # a row id's first digit: voice, face, both


def read_votes(path):
    """Clip names, and (clips, channels, emotions) vote counts."""
    table = pd.read_csv(path, dtype=str, skipinitialspace=True).dropna(how="all")
    table = table.rename(columns=str.strip).apply(lambda column: column.str.strip())
    if missing := {"fileName", *EMOTIONS} - set(table.columns):
        raise ValueError(f"its comma-separated header has no columns {sorted(missing)}")
    votes = table[EMOTIONS].astype(float).set_index([table["fileName"], table.iloc[:, 0].str[0]])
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
    x, y = shares[:, :2].reshape(len(clips), -1), shares[:, 2]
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
        keras_topk.SoftTopKAccuracy(),
        keras_topk.MeanAgreement(),
    ]
    model.compile(keras.optimizers.Adam(3e-3), "categorical_crossentropy", metrics=metrics)
    validation = x[held_out], y[held_out]
    model.fit(x[~held_out], y[~held_out], 64, epochs=10, validation_data=validation, verbose=2)


if __name__ == "__main__":
    main()
