import shutil
import signal
import threading
import zipfile
from dataclasses import replace

import numpy as np
import onnx
from onnx import numpy_helper

from bidcast import Predictor
from bidcast.bundle import Bundle


def model_id(path):
    return Bundle.read(path).manifest.model


def rename_over(target, content):
    target.with_suffix(".new").write_bytes(content)
    target.with_suffix(".new").replace(target)


def test_a_rename_a_copy_in_place_a_swapped_link_and_sighup_each_reload_every_worker(
    serve, bundle, other_bundle, tmp_path, until
):
    # A Kubernetes volume: model.bidcast -> ..data/model.bidcast, and ..data -> a folder.
    for folder in ("one", "two"):
        (tmp_path / folder).mkdir()
    first, second = tmp_path / "one/model.bidcast", tmp_path / "two/model.bidcast"
    shutil.copy(bundle, first)
    shutil.copy(other_bundle, second)
    (tmp_path / "..data").symlink_to("one")
    (tmp_path / "model.bidcast").symlink_to("..data/model.bidcast")
    service = serve(tmp_path / "model.bidcast", "--workers", 2)

    rename_over(first, other_bundle.read_bytes())
    until(lambda: service.models() == {model_id(other_bundle)})
    shutil.copyfile(bundle, first)
    until(lambda: service.models() == {model_id(bundle)})
    (tmp_path / "..next").symlink_to("two")
    (tmp_path / "..next").replace(tmp_path / "..data")
    until(lambda: service.models() == {model_id(other_bundle)})
    assert {service.ask("/v1/predict", {})[1]["model"] for _ in range(20)} == {model_id(other_bundle)}

    reloads = service.metric("bidcast_reloads_total", result="success")
    for process in (service.process, *service.workers):  # as a terminal sends it
        process.send_signal(signal.SIGHUP)
    until(lambda: service.metric("bidcast_reloads_total", result="success") > reloads)
    assert service.metric("bidcast_worker_restarts_total") == 0


def bad_files(bundle, scratch):
    content, parsed = bundle.read_bytes(), Bundle.read(bundle)
    middle = len(content) // 2
    yield b""
    yield content[:middle]
    yield content[:middle] + bytes([content[middle] ^ 1]) + content[middle + 1 :]
    with zipfile.ZipFile(scratch, "w") as archive:
        archive.writestr("manifest.json", '{"format": 999}')
    yield scratch.read_bytes()

    # Whole bundles, whose models are no good.
    graph = onnx.load_from_string(parsed.graph)
    for tensor in graph.graph.initializer:
        if tensor.data_type == onnx.TensorProto.FLOAT and len(tensor.dims) > 1:
            tensor.CopyFrom(numpy_helper.from_array(numpy_helper.to_array(tensor) * np.nan, tensor.name))
    in_francs = parsed.manifest.spec.model_copy(update={"currency": "CHF"})
    for changed in (
        {"graph": b"no graph"},
        {"graph": graph.SerializeToString()},
        {"vocabularies": b"{}"},
        {"manifest": parsed.manifest.model_copy(update={"spec": in_francs})},  # --rate would be wrong for it.
    ):
        replace(parsed, **changed).write(scratch)
        yield scratch.read_bytes()


def test_a_bad_file_leaves_the_old_model_serving_even_in_a_new_worker(serve, live, bundle, other_bundle, until):
    service = serve(live, "--rate", "JPY=0.01")
    for count, content in enumerate(bad_files(bundle, live.with_name("scratch")), 1):
        rename_over(live, content)
        until(lambda count=count: service.metric("bidcast_reloads_total", result="failure") == count)
        assert service.ask("/v1/predict", {})[1]["model"] == model_id(bundle)
    live.unlink()
    until(lambda: len(service.events("reload failed")) == count + 1)
    assert all(live.name in event["reason"] for event in service.events("reload failed"))
    assert service.metric("bidcast_last_reload_successful") == 0

    service.workers[0].kill()
    assert service.ask("/v1/predict", {})[1]["model"] == model_id(bundle)
    rename_over(live, other_bundle.read_bytes())
    until(lambda: service.models() == {model_id(other_bundle)})
    assert service.metric("bidcast_last_reload_successful") == 1


def test_through_many_reloads_each_reply_is_wholly_its_models_and_memory_is_flat(
    serve, live, bundle, other_bundle, example, same, until
):
    quick_polls = "from bidcast_service import supervisor; supervisor._POLL_SECONDS = 0.005"
    service = serve(live, prelude=quick_polls)
    expected = {model_id(path): Predictor.load(path).predict(example) for path in (bundle, other_bundle)}
    replies, done = [], threading.Event()

    def keep_asking(client):
        while not done.wait(0.002):
            replies.append(client.ask("/v1/predict", example))

    def swap(times):
        watcher = service.connect()
        for path in (other_bundle, bundle) * (times // 2):
            rename_over(live, path.read_bytes())
            until(lambda wanted=model_id(path): watcher.ask("/readyz")[1]["model"] == wanted)  # noqa: B008
        return np.array([process.memory_info().rss for process in (service.process, *service.workers)])

    asker = threading.Thread(target=keep_asking, args=[service.connect()])
    asker.start()
    try:
        early, late = swap(20), swap(80)
        assert asker.is_alive()
    finally:
        done.set()
        asker.join()

    assert {(status, reply["model"]) for status, reply in replies} == {(200, model) for model in expected}
    assert all(same(reply, expected[reply["model"]]) for _, reply in replies)
    assert (late - early < 10 * len(Bundle.read(bundle).graph) + 4e6).all()  # A leak would hold 80 graphs.


def test_the_first_requests_import_nothing_and_meet_a_model_that_has_run(serve, live, other_bundle, example, until):
    prelude = """
import sys
from bidcast.predictor import Predictor
from bidcast_service.batcher import Batcher
answer, results = Predictor.answer, Batcher._results
def marking(self, requests):
    self.has_run = True
    return answer(self, requests)
def checking(self, calls, predictor):
    assert predictor.has_run
    imported = len(sys.modules)
    answered = results(self, calls, predictor)
    assert len(sys.modules) == imported
    return answered
Predictor.answer, Batcher._results = marking, checking
"""
    service = serve(live, prelude=prelude)
    raw = {"imp": [{"bidfloor": 1, "bidfloorcur": "EUR"}], "device": {"geo": {"country": "DEU"}}}
    assert [service.ask("/v1/openrtb", raw)[0], service.ask("/v1/predict", example)[0]] == [200, 200]
    rename_over(live, other_bundle.read_bytes())
    until(lambda: service.models() == {model_id(other_bundle)})
    assert service.ask("/v1/predict", example)[0] == 200
