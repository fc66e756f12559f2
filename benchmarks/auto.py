"""`benchmarks.quality` for `auto`, beside AutoGluon's stored losses."""

from benchmarks import quality

if __name__ == "__main__":
    quality.main("auto")
