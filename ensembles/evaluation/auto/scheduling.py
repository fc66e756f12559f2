"""Which candidate to try next. Each kind of method gets time in proportion to its weight."""

from collections import defaultdict, deque
from collections.abc import Iterable, Sequence

import numpy as np

from ensembles.arrays import Floats
from ensembles.evaluation.auto.candidates import Candidate, Variations
from ensembles.methods.base import Method
from ensembles.methods.params import NAMES, dump

# What a kind counts for beside its share of the blend, so that one bad trial does not end it.
PRIOR_WEIGHTS = {"mlp": 0.2, "gradient_boosting": 0.2, "other": 0.05}
HEAD_START = 0.005  # of the budget: the time that each kind counts as having had


class Scheduler:
    """It gives the portfolio's candidates of a kind in order, and then variations."""

    def __init__(self, listed: Iterable[Candidate], variations: Variations, budget: float) -> None:
        self._variations = variations
        self._waiting: dict[str, deque[Candidate]] = {kind: deque() for kind in PRIOR_WEIGHTS}
        for candidate in listed:
            self._waiting[_kind(candidate.algorithm)].append(candidate)
        self._seconds = dict.fromkeys(PRIOR_WEIGHTS, HEAD_START * budget)

    def charge(self, algorithm: str, seconds: float) -> None:
        self._seconds[_kind(algorithm)] += seconds

    def next_candidate(
        self, tried: Sequence[Method], weights: Floats, *, may_vary: bool
    ) -> tuple[Candidate, bool] | None:
        """A candidate, and whether it is a variation. `weights` are the blend's, for `tried`."""
        members = defaultdict(list)
        for at in np.flatnonzero(weights).tolist():
            members[_kind(NAMES[type(tried[at])])].append(at)
        varied = set(members) - {"other"} if may_vary else set()
        kinds = [kind for kind, waiting in self._waiting.items() if waiting or kind in varied]
        if not kinds:
            return None

        def time_had(kind: str) -> float:
            share = float(weights[members[kind]].sum() / weights.sum())
            return self._seconds[kind] / (share + PRIOR_WEIGHTS[kind])

        # The first trial is boosting, and has all the weight until something else is tried.
        kind = min(kinds, key=time_had) if len(tried) > 1 else kinds[0]
        if self._waiting[kind]:
            return self._waiting[kind].popleft(), False
        own = weights[members[kind]]
        leader = tried[self._variations.random.choice(members[kind], p=own / own.sum())]
        return self._variations.near(Candidate(kind, dump(leader))), True


def _kind(algorithm: str) -> str:
    return algorithm if algorithm in PRIOR_WEIGHTS else "other"
