"""What only a whole process shows of reading files."""

import json
import resource

import plait
import pytest


def test_running_out_of_descriptors_for_shards_names_the_remedy(tmp_path):
    names = [str(i) for i in range(70)]
    for name in names:
        plait.save({name: plait.ones(1)}, tmp_path / name)
    (tmp_path / "index").write_text(json.dumps({"weight_map": {name: name for name in names}}))
    soft, hard = resource.getrlimit(resource.RLIMIT_NOFILE)
    resource.setrlimit(resource.RLIMIT_NOFILE, (64, hard))
    try:
        with pytest.raises(plait.Error, match="ulimit -n"):
            plait.load(tmp_path / "index")
    finally:
        resource.setrlimit(resource.RLIMIT_NOFILE, (soft, hard))
    assert len(plait.load(tmp_path / "index")) == len(names)
