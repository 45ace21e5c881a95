import io
import json
import random
import zipfile
from dataclasses import replace
from datetime import UTC, datetime

import numpy as np
import pytest

from bidcast import BidcastError, Predictor
from bidcast.bundle import FORMAT, Bundle, Manifest
from bidcast.spec import Spec

PARTS = ["graph", "vocabularies", "weights"]
SMALL = Bundle(Manifest(trained_at=datetime(2026, 1, 1, tzinfo=UTC), spec=Spec(), columns=[]), b"graph", b"{}", b"w")


@pytest.fixture
def path(tmp_path):
    SMALL.write(tmp_path / "small.bidcast")
    return tmp_path / "small.bidcast"


def repack(path, change):
    with zipfile.ZipFile(path) as archive:
        members = {name: archive.read(name) for name in archive.namelist()}
    manifest = json.loads(members["manifest.json"])
    change(manifest, members)
    with zipfile.ZipFile(path, "w", zipfile.ZIP_DEFLATED) as archive:
        for name, content in (members | {"manifest.json": json.dumps(manifest)}).items():
            archive.writestr(name, content)


def test_the_id_follows_the_content_and_not_the_time_or_the_packing(path):
    def described(**changes):
        return replace(SMALL, manifest=SMALL.manifest.model_copy(update=changes))

    model = Bundle.read(path).manifest.model
    repack(path, lambda manifest, members: None)
    assert Bundle.read(path).manifest.model == model
    assert described(trained_at=datetime.now(UTC)).write(path).model == model
    others = [described(spec=Spec(currency="EUR")), *(replace(SMALL, **{part: b"[]"}) for part in PARTS)]
    assert len({model, *(other.write(path).model for other in others)}) == 5


@pytest.mark.parametrize(
    ("change", "reason"),
    [
        (lambda manifest, members: manifest.update(format=FORMAT + 1, more=members.clear()), "newer"),
        (lambda manifest, members: manifest["spec"].update(currency="EUR"), "does not match"),
        (lambda manifest, members: members.update({"graph.onnx": b"other"}), "does not match"),
        (lambda manifest, members: members.pop("graph.onnx"), "graph.onnx"),
        (lambda manifest, members: manifest.clear(), "not a bidcast bundle"),
    ],
)
def test_an_altered_bundle_is_refused_with_the_reason(path, change, reason):
    repack(path, change)
    with pytest.raises(BidcastError, match=f"small.bidcast: .*{reason}"):
        Bundle.read(path)


def test_a_flipped_bit_or_a_cut_is_refused_or_changes_nothing(path):
    content, whole, rng = path.read_bytes(), Bundle.read(path), random.Random(0)
    for length in range(0, len(content), 37):
        with pytest.raises(BidcastError, match="damaged"):
            Bundle.parse(content[:length], "cut")
    for at in range(len(content)):
        flipped = bytearray(content)
        flipped[at] ^= 1 << rng.randrange(8)
        try:
            read = Bundle.parse(bytes(flipped), "flipped")
        except BidcastError:
            continue
        assert read == whole


def test_a_file_that_is_absent_or_has_no_runnable_graph_is_refused(path, bundle):
    with pytest.raises(BidcastError, match="absent: No such file"):
        Predictor.load(path.with_name("absent"))
    with pytest.raises(BidcastError, match="cannot load its graph"):
        Predictor(replace(Bundle.read(bundle), graph=b"graph"))


def test_a_trained_bundle_holds_no_pickle_and_no_path(bundle):
    weights = np.load(io.BytesIO(Bundle.read(bundle).weights), allow_pickle=False)
    assert {weights[name].dtype.kind for name in weights} <= {"f", "i"}
    for path in (str(bundle.parent), "site-packages", "bidcast/training"):
        assert path.encode() not in bundle.read_bytes()
