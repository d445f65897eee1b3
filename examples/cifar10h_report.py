"""Judges a network's CIFAR-10 predictions by about 50 people's votes on each image.

    python examples/cifar10h_report.py cifar10h-counts.npy cifar10_test_set_pyx.npy

The votes are from https://github.com/jcpeterson/cifar-10h (Peterson, Battleday, Griffiths and
Russakovsky, 2019; CC BY-NC-SA 4.0). The predictions are from
https://github.com/cleanlab/label-errors (Apache-2.0).
"""

import argparse

import numpy as np

import keras_topk

NAMES = ["airplane", "automobile", "bird", "cat", "deer", "dog", "frog", "horse", "ship", "truck"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("votes", help="cifar10h-counts.npy")
parser.add_argument("predictions", help="cifar10_test_set_pyx.npy")
parser.add_argument("--output", default="cifar10h_report.html")
args = parser.parse_args()

votes = np.load(args.votes)  # for each image, the number of votes for each class
predictions = np.load(args.predictions)  # and the network's probability for each class
report = keras_topk.Report.from_predictions(votes, predictions, class_names=NAMES)
print(report)
report.save(args.output)
print(f"\nWrote {args.output}")
