"""Run benchmarks one after another. With no topic, the headline cases."""

import os
import platform
import subprocess
import sys
from importlib.metadata import PackageNotFoundError, version

from benchmarks.harness import parser

TOPICS = (
    *("fitting", "scoring", "memory", "combining", "explaining", "importing"),
    *("quality", "intervals", "classic", "breiman", "auto"),
    *("reading", "serving", "commands", "inspecting", "operations", "overload", "cluster"),
    *("drift", "monitoring", "transforms", "features"),
)
_HEADLINES = ("fitting", "scoring", "serving")
_PACKAGES = (
    *("numba", "numpy", "polars", "pandas", "scikit-learn", "scikit-learn-intelex"),
    *("lightgbm", "xgboost", "xgboost-cpu", "catboost", "ydf", "onnxruntime"),
)


def _versions() -> str:
    found = []
    for package in _PACKAGES:
        try:
            found.append(f"{package} {version(package)}")
        except PackageNotFoundError:
            continue
    return ", ".join(found)


def main() -> int:
    options = parser(__doc__)
    options.add_argument("topics", nargs="*", metavar="topic", help=f"all, {', '.join(TOPICS)}")
    asked = options.parse_args()
    if unknown := set(asked.topics) - {"all", *TOPICS}:
        options.error(f"unknown topic {unknown.pop()}")
    flags = ["--quick"] if asked.quick or not asked.topics else []
    flags += ["--tables", str(asked.tables)] if asked.tables else []
    print(f"{os.cpu_count()} cores, Python {platform.python_version()}, {_versions()}", flush=True)
    topics = TOPICS if "all" in asked.topics else asked.topics or _HEADLINES
    # Each gets its own process, so that no peer's threads or memory outlive its topic.
    runs = [subprocess.run([sys.executable, "-m", f"benchmarks.{one}", *flags]) for one in topics]
    return max(abs(run.returncode) for run in runs)


sys.exit(main())
