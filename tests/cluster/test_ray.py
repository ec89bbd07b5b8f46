"""tools/examples/embed_corpus.py, and Ray's object store, on two nodes on loopback."""

import ipaddress
import json
import os
import random
import shutil
import signal
import subprocess
import sys
import tempfile
import threading
import time
from concurrent.futures import ThreadPoolExecutor

import embed_corpus
import numpy as np
import plait
import psutil
import pytest
import ray
from plait.models import Embedder
from ray.cluster_utils import Cluster
from tiny_models import WORDS, save_bert

BATCH, BATCHES = 25, 24
# All differ, so that a row in the wrong place shows. One is empty, and the last batch is short.
TEXTS = [
    " ".join(random.Random(n).choices(WORDS, k=20 + n % 9)) for n in range(BATCH * BATCHES - 7)
]
TEXTS[30] = ""
PATIENCE = 240


@pytest.fixture(scope="module")
def nodes():
    """Their ids. Each has one CPU, and so room for one actor."""
    # A socket's path has at most 107 bytes, which pytest's folders would pass.
    with pytest.MonkeyPatch.context() as patch, tempfile.TemporaryDirectory() as folder:
        patch.setenv("RAY_TMPDIR", folder)
        # Even with the dashboard and the statistics off, this server asks the clouds' metadata
        # services where it runs and reports that the statistics are off. No option prevents that.
        patch.setattr("ray._private.node.Node.start_api_server", lambda *_, **__: None)
        cluster = Cluster(enable_token_auth=False)
        try:
            for _ in range(2):
                # A node that may have a TPU asks a metadata service about it.
                cluster.add_node(
                    node_ip_address="127.0.0.1",
                    resources={"TPU": 0},
                    include_dashboard=False,
                    no_monitor=True,
                )
            ray.init(cluster.address, _node_ip_address="127.0.0.1")
            patch.setenv("RAY_ADDRESS", cluster.address)
            yield {node["NodeID"] for node in ray.nodes()}
        finally:
            ray.shutdown()
            cluster.shutdown()


@pytest.fixture
def job(tmp_path):
    """The model's folder, the corpus, and the output, which has a folder to itself."""
    (tmp_path / "corpus.txt").write_text("\r\n".join(TEXTS), encoding="utf-8-sig")
    (tmp_path / "out").mkdir()
    return save_bert(tmp_path / "model"), tmp_path / "corpus.txt", tmp_path / "out/vectors.npy"


def in_one_process(model):
    batches = [model.embed(TEXTS[i : i + BATCH]) for i in range(0, len(TEXTS), BATCH)]
    return plait.cat(batches).numpy()


def wait_for(find):
    deadline = time.monotonic() + PATIENCE
    while not (found := find()):
        assert time.monotonic() < deadline
        time.sleep(0.05)
    return found


class Watched:
    """A model that logs its batches. The first worker to take the middle one never ends it."""

    def __init__(self, model, log):
        self.model, self.dimension, self.log = model, model.dimension, log
        log.touch()

    def events(self, kind):
        lines = self.log.read_text().split("\n")[:-1]
        return [event for event in map(json.loads, lines) if event["kind"] == kind]

    def embed(self, texts):
        event = {"batch": TEXTS.index(texts[0]) // BATCH, "pid": os.getpid()}
        event |= {"node": ray.get_runtime_context().get_node_id()}
        event |= {"threads": plait.num_threads()}

        def note(kind):
            with self.log.open("a") as log:
                log.write(json.dumps(event | {"kind": kind}) + "\n")

        vectors = self.model.embed(texts)
        if event["batch"] == BATCHES // 2 and not self.events("held"):
            note("held")
            time.sleep(PATIENCE)
        note("done")
        # On a busy machine the first actor could finish the job before the second has started.
        wait_for(lambda: len({event["node"] for event in self.events("done")}) == 2)
        return vectors


def addresses_in_use():
    processes = [psutil.Process(), *psutil.Process().children(recursive=True)]
    pids = {process.pid for process in processes}
    sockets = [socket for socket in psutil.net_connections() if socket.pid in pids]
    found = {ipaddress.ip_address(end.ip) for s in sockets for end in (s.laddr, s.raddr) if end}
    return {str(getattr(address, "ipv4_mapped", None) or address) for address in found}


def test_a_worker_killed_with_work_in_hand_changes_nothing(nodes, job, tmp_path):
    folder, corpus, output = job
    model = Watched(Embedder.load(folder), tmp_path / "log")
    ended = threading.Event()

    def kill_the_holder():
        wait_for(lambda: model.events("held") or ended.is_set())
        (held,) = model.events("held")
        seen = output.exists(), addresses_in_use()
        os.kill(held["pid"], signal.SIGKILL)
        return held, seen

    with ThreadPoolExecutor(1) as pool:
        killer = pool.submit(kill_the_holder)
        try:
            embed_corpus.embed_corpus(model, corpus, output, BATCH, threads=1)
        finally:
            ended.set()
    held, (was_output_there, addresses) = killer.result()

    done = model.events("done")
    redone = [event["pid"] for event in done if event["batch"] == held["batch"]]
    assert redone and held["pid"] not in redone
    assert held["pid"] in {event["pid"] for event in done}
    assert len(nodes) == 2 and {event["node"] for event in done} == nodes
    assert {event["threads"] for event in done} == {1}
    assert not was_output_there and addresses == {"127.0.0.1"}
    assert list(output.parent.iterdir()) == [output]
    np.testing.assert_array_equal(np.load(output), in_one_process(model.model), strict=True)


def test_the_command_quantizes_on_every_node(nodes, job):
    options = ["--batch", str(BATCH), "--weights", "q8_0"]
    subprocess.run(
        [sys.executable, embed_corpus.__file__, *job, *options], check=True, timeout=PATIENCE
    )
    expected = in_one_process(Embedder.load(job[0], weights="q8_0"))
    assert not np.array_equal(expected, in_one_process(Embedder.load(job[0])))
    np.testing.assert_array_equal(np.load(job[2]), expected, strict=True)


def test_nodes_without_the_model_fail_the_job_and_the_old_output_stays(nodes, job):
    folder, corpus, output = job
    output.write_bytes(b"old")
    model = Embedder.load(folder)
    ray.put(model)  # reads the files, which the nodes then lack
    shutil.rmtree(folder)
    with pytest.raises(Exception, match="which this machine cannot load"):
        embed_corpus.embed_corpus(model, corpus, output, BATCH, threads=1)
    assert [path.read_bytes() for path in output.parent.iterdir()] == [b"old"]


def test_an_empty_corpus_gives_no_rows_and_a_damaged_one_no_file(nodes, job):
    folder, corpus, output = job
    model = Embedder.load(folder)
    corpus.write_bytes(b"cat\n\xff\n")
    with pytest.raises(ValueError, match=r"line 2 of .*corpus\.txt is not UTF-8"):
        embed_corpus.embed_corpus(model, corpus, output, BATCH, threads=1)
    assert not any(output.parent.iterdir())
    corpus.write_bytes(b"")
    embed_corpus.embed_corpus(model, corpus, output, BATCH, threads=1)
    assert np.load(output).shape == (0, model.dimension)


def test_tensors_are_read_where_they_lie_in_the_object_store(nodes):
    x = plait.arange(1 << 18).view(64, -1).T.to("bfloat16")
    stored = ray.put(x)
    first, second = ray.get(stored), ray.get(stored)
    assert first.data_ptr() == second.data_ptr() != x.data_ptr()
    assert first.equal(x) and first.strides == x.strides
    with pytest.raises(plait.Error, match="read-only"):
        first.zero_()
    assert ray.get(ray.remote(lambda y: y.flip(0)).remote(stored)).equal(x.flip(0))
