"""Compares two crowds as if they were models, to show a report with a reference and clusters.

    python examples/compare_crowds.py tabulatedVotes.csv

In CREMA-D, people named the emotion in clips of actors. The "model" is the votes of those who only
saw a clip, and the reference is the votes of those who only heard it. The label is the votes of
those who did both. One actor's clips are alike, so the intervals count actors and not clips.
`crowd_votes.py` says where the file is from, and whose work it is.
"""

import argparse

import pandas as pd
from crowd_votes import read_votes

import keras_topk

NAMES = ["anger", "disgust", "fear", "happy", "neutral", "sad"]

parser = argparse.ArgumentParser(description=__doc__)
parser.add_argument("path", help="CREMA-D's tabulatedVotes.csv")
parser.add_argument("--output", default="crowds_report.html")
args = parser.parse_args()
try:
    clips, votes = read_votes(args.path)
except (OSError, ValueError) as error:
    parser.error(f"cannot read {args.path}: {error}")

voice, face, both = (pd.DataFrame(votes[:, channel], clips, NAMES) for channel in range(3))
parts = both.index.str.split("_")  # 1001_IEO_NEU_XX is actor 1001 saying the sentence IEO
actors = parts.str[0]
sentences = parts.str[1]
report = keras_topk.Report.from_predictions(
    both, face, reference=voice, groups={"sentence": sentences}, clusters=actors
)
print(report)
report.save(args.output)
print(f"\nWrote {args.output}")
