"""The examples, but for the quickstart, which `test_packaging.py` runs from a wheel."""

import json
import re
import runpy
import sys

import numpy as np
import pandas as pd
import pytest
from helpers import ROOT, close, run_python

EXAMPLES = ROOT / "examples"


@pytest.fixture
def run_example(monkeypatch, capsys, tmp_path):
    monkeypatch.chdir(tmp_path)
    monkeypatch.syspath_prepend(EXAMPLES)

    def run(name, *args):
        monkeypatch.setattr(sys, "argv", [name, *map(str, args)])
        runpy.run_path(str(EXAMPLES / name), run_name="__main__")
        return capsys.readouterr().out

    return run


def printed_values(key, printed):
    return [float(value) for value in re.findall(rf"\b{key}:? +([\d.]+)", printed)]


@pytest.mark.slow
def test_process_pool():
    printed = run_python(EXAMPLES / "process_pool.py")
    (merged,) = printed_values("merged shards", printed)
    assert 0.8 < merged < 1
    assert printed_values("one process", printed) == close([merged], 2e-6)


@pytest.fixture
def made_up_votes(rng):
    clips = [f"{1001 + i % 10}_{i}" for i in range(60)]
    votes = rng.multinomial(9, rng.dirichlet(np.full(6, 0.2), 60), (3, 60)).reshape(-1, 6)
    ids = [100_000 * channel + i for channel in (1, 2, 3) for i in range(60)]
    return pd.DataFrame(votes, ids, list("ADFHNS")).assign(fileName=clips * 3)


def validation_top_1(printed):
    for key in ("top_1_accuracy", "soft_top_2_accuracy", "mean_agreement"):
        assert len(printed_values(key, printed)) == len(printed_values(f"val_{key}", printed)) == 10
    return printed_values("val_top_1_accuracy", printed)


@pytest.mark.any_backend
def test_crowd_votes_pairs_rows_in_any_order(run_example, made_up_votes):
    made_up_votes.to_csv("votes.csv")
    made_up_votes.sample(frac=1, random_state=0).to_csv("shuffled.csv", encoding="utf-8-sig")
    expected = validation_top_1(run_example("crowd_votes.py", "votes.csv"))
    assert validation_top_1(run_example("crowd_votes.py", "shuffled.csv")) == expected


@pytest.mark.any_backend
@pytest.mark.parametrize(
    ("damage", "message"),
    [
        (lambda table: table.drop(columns="H"), r"no columns \['H'\]"),
        (lambda table: table[1:], "three rows"),
        (lambda table: table[:0], "no clips"),
        (lambda table: table.assign(A=-1), "negative"),
    ],
)
def test_crowd_votes_says_what_is_wrong(run_example, made_up_votes, capsys, damage, message):
    damage(made_up_votes).to_csv("votes.csv")
    with pytest.raises(SystemExit):
        run_example("crowd_votes.py", "votes.csv")
    assert re.search(message, capsys.readouterr().err)


@pytest.mark.slow
def test_crowd_votes_learns_the_real_file(run_example, data_folder):
    printed = run_example("crowd_votes.py", data_folder / "cremad" / "tabulatedVotes.csv")
    assert validation_top_1(printed)[-1] > 0.75


@pytest.mark.any_backend
def test_cifar10h_report_says_what_the_readme_quotes(run_example, data_folder, tmp_path):
    folder = data_folder / "cifar10h"
    files = folder / "cifar10h-counts.npy", folder / "cifar10_test_set_pyx.npy"
    printed = run_example("cifar10h_report.py", *files, "--output", "report.json")
    quoted = re.findall(r"^> - (.*(?:\n>   .*)*)", (ROOT / "README.md").read_text(), re.MULTILINE)
    assert quoted
    for sentences in quoted:
        assert " ".join(sentences.replace(">", "").split()) in " ".join(printed.split())
    report = json.loads((tmp_path / "report.json").read_text())
    assert (report["rows"], report["class_names"][3]) == (10_000, "cat")
    assert 0.92 < report["top_1_accuracy"]["value"] < 0.94


@pytest.mark.any_backend
def test_compare_crowds(run_example, made_up_votes, tmp_path):
    made_up_votes.to_csv("votes.csv")
    printed = run_example("compare_crowds.py", "votes.csv", "--output", "report.json")
    report = json.loads((tmp_path / "report.json").read_text())
    assert "the reference's" in printed
    assert "clusters are taken as independent" in report["interval_method"]
    assert len(report["top_1_accuracy_by_sentence"]["groups"]) == 60


@pytest.mark.any_backend
def test_compare_crowds_on_the_real_file(run_example, data_folder):
    path = data_folder / "cremad" / "tabulatedVotes.csv"
    printed = run_example("compare_crowds.py", path, "--output", "report.json")
    assert "+15.5 points, 95% interval +14.2 to +16.7" in printed


@pytest.fixture
def made_up_plays(rng, tmp_path):
    """Each of 120 users listens to eight of the ten artists of one genre. Two are held out."""
    lines = [
        f"{user + 1}\t{user % 6 * 10 + artist + 1}\t{rng.integers(1, 999)}"
        for user in range(120)
        for artist in rng.permutation(10)[:8]
    ]
    train = [line for place, line in enumerate(lines) if place % 4]
    (tmp_path / "train.txt").write_text("\n".join(train))
    (tmp_path / "test.txt").write_text("\n".join(lines[::4]), "utf-8-sig", newline="\r\n")
    return "train.txt", "test.txt"


@pytest.mark.any_backend
def test_lastfm_recommender(run_example, made_up_plays):
    printed = run_example("lastfm_recommender.py", *made_up_plays, "--epochs", 5)
    by_epoch = printed_values("test_ndcg_at_20", printed)
    assert len(by_epoch) == 5
    assert by_epoch[0] < by_epoch[-1]
    assert '"trained" is better than "most popular" on ndcg_at_20' in printed


@pytest.mark.slow
def test_lastfm_recommender_learns_the_real_files(run_example, data_folder):
    files = [data_folder / "lastfm" / name for name in ("data1.txt", "test1.txt")]
    by_epoch = printed_values("test_ndcg_at_20", run_example("lastfm_recommender.py", *files))
    assert by_epoch[-1] > max(0.18, 0.95 * max(by_epoch))


@pytest.mark.any_backend
@pytest.mark.filterwarnings("ignore:loadtxt")
@pytest.mark.parametrize(
    ("text", "message"),
    [
        ("user\tartist\tplays\n1\t2\t3", "'user'.*no header"),
        ("1,2,3", "'1,2,3'.*tabs"),
        ("0\t1\t2\t3", "4 columns"),
        ("1.234\t2\t3", "1.234 is not the id"),
        ("nan\t2\t3", "nan is not the id"),
        ("", "empty"),
    ],
)
def test_lastfm_recommender_says_what_is_wrong(run_example, tmp_path, capsys, text, message):
    (tmp_path / "plays.txt").write_text(text)
    with pytest.raises(SystemExit):
        run_example("lastfm_recommender.py", "plays.txt", "plays.txt")
    assert re.search(f"(?s)cannot read plays.txt.*{message}", capsys.readouterr().err)
