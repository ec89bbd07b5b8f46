import os
import sys
from pathlib import Path

ROOT = Path(__file__).parents[2]
sys.path += [str(ROOT / "tests/python"), str(ROOT / "tools/examples")]
# Ray's workers and the examples run in other folders.
os.environ["PYTHONPATH"] = os.pathsep.join(map(os.path.abspath, sys.path))

# Ray reads these as it is imported. The first makes it take loopback for its own address, which it
# would otherwise find by opening a socket to a public name server.
os.environ["RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER"] = "0"
os.environ["RAY_USAGE_STATS_ENABLED"] = "0"
os.environ["RAY_DATA_USAGE_DISABLED"] = "1"
os.environ["RAY_enable_metrics_collection"] = "0"  # noqa: SIM112
