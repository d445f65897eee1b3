"""Trains a recommender on Last.fm, and compares it with recommending the most popular artists.

    python examples/lastfm_recommender.py data1.txt test1.txt

Each line of both files is a user, an artist and a number of plays, with tabs between them.
The data are Last.fm's, through HetRec 2011, built by Fernández-Tobías, Cantador and Bellogín, for
non-commercial use. The split is data/lastfm in https://github.com/gusye1234/LightGCN-PyTorch.
"""

import argparse

import keras
import numpy as np
from keras import ops
from scipy.sparse import csr_array

import keras_topk as kt


def read_pairs(path):
    """Returns a (user, artist) pair for each line. The number of plays is not used."""
    lines = np.loadtxt(path, encoding="utf-8-sig", ndmin=2)
    if not lines.size:
        raise ValueError("it is empty")
    if lines.shape[1] != 3:
        raise ValueError(f"its lines have {lines.shape[1]} columns")
    pairs = lines[:, :2]
    is_whole = np.isfinite(pairs) & (pairs == pairs.round())
    if not is_whole.all():
        raise ValueError(f"{pairs[~is_whole][0]} is not the id of a user or an artist")
    return pairs


def as_matrices(*parts):
    """Yields a users x artists matrix for each set of pairs, with 1 where the user listened."""
    users, artists = map(np.unique, np.concatenate(parts).T)
    for pairs in parts:
        user, artist = np.unique(pairs, axis=0).T
        places = users.searchsorted(user), artists.searchsorted(artist)
        yield csr_array((np.ones(len(user), "float32"), places), (len(users), len(artists)))


def train_and_compare(train, test, epochs):
    """Trains on one matrix of users x artists, and returns a comparison on the other."""
    heard = train.toarray()
    held_out = kt.Relevant(test)
    artists = train.shape[1]

    # From half of a user's artists, the model learns to name them all.
    keras.utils.set_random_seed(0)
    layers = keras.layers
    encoder = keras.Sequential([layers.UnitNormalization(), layers.Dropout(0.5), layers.Dense(64)])
    decoder = layers.Dense(artists)
    model = keras.Sequential([keras.Input((artists,)), encoder, decoder])
    loss = keras.losses.CategoricalCrossentropy(from_logits=True)
    model.compile(keras.optimizers.Adam(5e-3), loss)

    def scores():
        """Every user's score for every artist that they have not heard in training."""
        candidates = ops.transpose(decoder.kernel)
        return kt.DotProduct(encoder(heard), candidates, bias=decoder.bias, exclude=train)

    # The test set is only watched. Stopping early on it would flatter the comparison below.
    ndcg = kt.NDCG(20, name="test_ndcg_at_20")
    watch = keras.callbacks.LambdaCallback(
        on_epoch_end=lambda epoch, logs: logs.update(kt.evaluate([ndcg], held_out, scores()))
    )
    targets = heard / heard.sum(axis=1, keepdims=True).clip(1)  # the loss needs a sum of 1
    model.fit(heard, targets, batch_size=128, epochs=epochs, callbacks=[watch], verbose=2)

    # The baseline gives every user the same scores: each artist's number of listeners.
    listeners = heard.sum(axis=0)[:, None]
    popular = kt.DotProduct(np.ones((len(heard), 1)), listeners, exclude=train)
    metrics = [kt.NDCG(20), kt.RecallAtK(20), kt.MeanReciprocalRank(20)]
    return kt.compare(held_out, {"most popular": popular, "trained": scores()}, metrics=metrics)


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("train", help="data1.txt")
    parser.add_argument("test", help="test1.txt")
    parser.add_argument("--epochs", type=int, default=10)
    args = parser.parse_args()
    parts = []
    for path in (args.train, args.test):
        try:
            parts.append(read_pairs(path))
        except (OSError, ValueError) as error:
            parser.error(
                f"cannot read {path}: {error}\nIt must be UTF-8 text with no header, and three "
                "numbers a line, with tabs between them: user, artist and plays."
            )
    print(train_and_compare(*as_matrices(*parts), args.epochs))


if __name__ == "__main__":
    main()
