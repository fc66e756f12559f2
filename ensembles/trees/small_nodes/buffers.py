"""The working memory of a small node's search. A *lane* is a column's place in its batch.

It is one record of fixed size, whose untouched pages are free. Separate arrays would each need a
pointer, and reloading those before every store takes as long as the work itself.
"""

import numpy as np

from ensembles.jit.half_vectors import HALF_WIDTH
from ensembles.model.nodes import MAX_BINS, MAX_COLUMNS

BATCH = 2 * HALF_WIDTH  # columns
MAX_RANKED_ROWS = 96
MAX_CLASSES = 64  # a bit for each
_N_BINS = MAX_BINS + 1
_PADDING = 64  # elements; also keeps the large fields from falling on the same cache sets
_N_THRESHOLDS = 2 * BATCH * _N_BINS + _PADDING  # for each side that missing values may take

BUFFERS = np.dtype(
    [
        ("missing_masks", "i8", BATCH),  # [lane]: -1 if it is numeric and has missing values, or 0
        ("n_levels", "i8", BATCH),  # [lane]: of a category, that occur in the node
        ("best_gains", "f8", (2, BATCH)),  # [missing_right, lane]
        ("penalized_gains", "f8", BATCH),  # [lane]: its best
        ("class_totals", "f8", MAX_CLASSES),  # [class of the node]
        ("left_classes", "i8", MAX_CLASSES * HALF_WIDTH),  # [class of the node, lane]
        ("words", "i8", MAX_RANKED_ROWS + _PADDING),  # [row of the node]: a code in each byte
        ("ranks", "u1", (MAX_RANKED_ROWS + _PADDING, BATCH)),  # [row of the node, lane]
        ("bin_codes", "u1", _N_BINS),  # [rank]: of one lane
        ("level_bins", "u1", (BATCH, _N_BINS)),  # [lane, rank]: where each sorted level came from
        ("levels", "i8", _N_BINS),  # these four are for the category that is being sorted
        ("keys", "i8", _N_BINS + _PADDING),
        ("level_ranks", "i8", _N_BINS + _PADDING),
        ("level_sums", "i8", (_N_BINS + 1, MAX_CLASSES + BATCH)),
        ("left_gradient", "i8", _N_THRESHOLDS),  # see `gains.first_threshold`
        ("left_hessian", "i8", _N_THRESHOLDS),
        ("gains", "f8", _N_THRESHOLDS),
        ("histogram", "i8", BATCH * (_N_BINS + 1) * MAX_CLASSES),
        ("lowest", "u1", MAX_COLUMNS + 1 + _PADDING),  # [column]: its lowest code in the node
        ("highest", "u1", MAX_COLUMNS + 1 + _PADDING),
        ("columns", "u2", MAX_COLUMNS + 1 + _PADDING),  # those that vary, shuffled as drawn
        ("walking", "i8", 1024),  # see `rows.walk_rows`
        ("walked_to", "i8", 1024),
    ]
)
