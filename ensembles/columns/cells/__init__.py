"""What one cell means, defined once for training and prediction and for every format.

A cell is a Python value: None, a boolean, a number, text or a datetime. Reading it gives a float,
where NaN is missing and an infinity marks a cell that could not be read. So a whole matrix is
checked for faults in one pass, and only then does anyone ask what they were.
"""

import math
import struct

MISSING = math.nan
UNREADABLE = math.inf
UNSEEN = -math.inf
# Once reported, an unseen level is missing. Its NaN has a payload, so that it can be counted.
UNSEEN_BITS = 0x7FF8_0000_0000_0001
UNSEEN_AS_MISSING: float = struct.unpack("d", struct.pack("q", UNSEEN_BITS))[0]
