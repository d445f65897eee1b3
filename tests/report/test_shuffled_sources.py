"""A source that shuffles is refused beside anything that is matched to it by position."""

import keras
import numpy as np
import pytest
from entry_points import IDS, ONE_HOT
from helpers import (
    CLASSES,
    only_on,
)
from report_helpers import identity_model

import keras_topk as kt


class Reshuffling(keras.utils.PyDataset):
    def __init__(self, shuffles):
        super().__init__()
        self.order, self.shuffles, self.rng = np.arange(48), shuffles, np.random.default_rng(0)

    def __len__(self):
        return 3

    def __getitem__(self, batch):
        rows = self.order[16 * batch : 16 * batch + 16]
        return ONE_HOT[rows] + self.rng.random((16, CLASSES), "float32") / 90, IDS[rows]

    def on_epoch_end(self):
        if self.shuffles:
            self.rng.shuffle(self.order)


def report_on(source, **options):
    return kt.Report.from_model(identity_model(), source, verbose=False, **options).to_dict()


@pytest.mark.any_backend
@pytest.mark.parametrize("option", [{"reference": ONE_HOT}, {"ids": IDS}, {"groups": {"a": IDS}}])
def test_a_dataset_that_reshuffles_is_refused_beside_what_goes_by_position(option):
    with pytest.raises(ValueError, match="shuffles"):
        report_on(Reshuffling(True), **option)
    assert report_on(Reshuffling(False), **option)["top_1_accuracy"]["value"] == 1  # only augments
    assert report_on(Reshuffling(True))["rows"] == 48


@only_on("tensorflow")
def test_tf_data_that_shuffles_is_refused(tmp_path):
    import tensorflow as tf

    rows = tf.data.Dataset.from_tensor_slices((ONE_HOT, IDS))
    once = rows.shuffle(48, reshuffle_each_iteration=False).batch(8).prefetch(1)
    generated = tf.data.Dataset.from_generator(
        lambda: iter(rows.shuffle(48).batch(8)), output_signature=once.element_spec
    )
    for source in (once, generated):
        with pytest.raises(ValueError, match="shuffles"):
            report_on(source, ids=IDS)
        with pytest.raises(ValueError, match="shuffles"):
            kt.Report.from_batches(source.map(lambda x, y: (y, x)), ids=IDS)
    assert report_on(rows.batch(8), reference=ONE_HOT)["top_1_accuracy"]["difference"]["value"] == 0

    for i in range(8):
        (folder := tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        keras.utils.save_img(folder / f"{i}.png", np.full((4, 4, 3), 30 * i), scale=False)
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2, "softmax")])
    images = keras.utils.image_dataset_from_directory(tmp_path, image_size=(4, 4))
    with pytest.raises(ValueError, match=r"`reference`.*shuffle=False"):
        kt.Report.from_model(model, images, reference=model.predict(images, verbose=0))


@only_on("torch")
def test_loaders_without_a_length_or_an_order():
    from torch.utils import data

    class Stream(data.IterableDataset):
        def __iter__(self):
            return zip(ONE_HOT, IDS, strict=True)

    assert report_on(data.DataLoader(Stream(), 8), ids=IDS)["rows"] == 48
    with pytest.raises(ValueError, match="shuffles"):
        report_on(data.DataLoader(Stream(), 8, in_order=False), ids=IDS)


@pytest.mark.any_backend
def test_a_datasets_labels_keep_its_own_names_in_any_order():
    dataset, names = Reshuffling(False), [f"class {i}" for i in range(CLASSES)]
    dataset.class_names = names
    assert report_on(dataset, class_names=names[::-1])["class_names"] == names
    assert (
        report_on(dataset, class_names=map(chr, range(65, 65 + CLASSES)))["class_names"][0] == "A"
    )


@pytest.mark.any_backend
def test_grain_that_shuffles_is_refused(tmp_path):
    grain = pytest.importorskip("grain")
    samples = list(zip(ONE_HOT, IDS, strict=True))
    rows = grain.MapDataset.source(samples)

    def loader(shuffle):
        sampler = grain.samplers.IndexSampler(48, shuffle=shuffle, num_epochs=1, seed=0)
        batches = [grain.transforms.Batch(8)]
        return grain.DataLoader(data_source=samples, sampler=sampler, operations=batches)

    shuffled = rows.shuffle(seed=0)
    for source in (shuffled.batch(8), shuffled.to_iter_dataset().batch(8), loader(True)):
        with pytest.raises(ValueError, match="shuffles"):
            report_on(source, groups={"class_id": IDS})
        assert report_on(source)["rows"] == 48
    augmented = rows.random_map(lambda row, rng: (row[0] * rng.uniform(0.95, 1), row[1]), seed=0)
    for source in (rows.batch(8), augmented.to_iter_dataset().batch(8), loader(False)):
        difference = report_on(source, reference=ONE_HOT)["top_1_accuracy"]["difference"]
        assert difference["value"] == 0
    with pytest.raises(ValueError, match="never ends"):
        report_on(rows.batch(8).repeat())

    for i in range(8):
        (folder := tmp_path / "ab"[i % 2]).mkdir(exist_ok=True)
        keras.utils.save_img(folder / f"{i}.png", np.full((4, 4, 3), 30 * i), scale=False)
    model = keras.Sequential([keras.layers.Flatten(), keras.layers.Dense(2, "softmax")])

    def report_on_images(shuffle):
        images = keras.utils.image_dataset_from_directory(
            tmp_path, image_size=(4, 4), shuffle=shuffle, format="grain", verbose=False
        )
        return kt.Report.from_model(model, images, groups={"site": [*"aaaabbbb"]}, verbose=False)

    with pytest.raises(ValueError, match=r"`groups.*shuffle=False"):
        report_on_images(shuffle=True)
    assert report_on_images(shuffle=False).to_dict()["rows"] == 8
