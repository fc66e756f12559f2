"""Records from scattered places, as a vector for each field."""

from typing import Any

from llvmlite import ir
from numba import types

from ensembles.jit.intrinsics import address_of, instruction
from ensembles.jit.simd import _shuffle, _VectorType

GATHERED = 16
_WORDS = 4


@instruction
def gather_words(_: Any, indices: Any, at: Any, records: Any) -> Any:
    """The four uint32 words of `records[indices[at : at + 16]]`.

    A record is one load, where gather instructions would take one for each word.
    """
    assert records.dtype.size == 4 * _WORDS
    result = types.UniTuple(_VectorType(types.uint32, GATHERED), _WORDS)

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, wide = address_of(context, builder, signature, args), ir.IntType(64)
        data = context.make_array(records)(context, builder, args[2]).data
        data = builder.bitcast(data, ir.VectorType(ir.IntType(32), _WORDS).as_pointer())

        def joined(lanes: range) -> Any:
            if len(lanes) == 1:
                index = builder.zext(builder.load(builder.gep(first, [wide(lanes[0])])), wide)
                return builder.load(builder.gep(data, [index]), align=1)
            halves = joined(lanes[: len(lanes) // 2]), joined(lanes[len(lanes) // 2 :])
            return _shuffle(builder, *halves, range(_WORDS * len(lanes)))

        def interleaved(one: Any, other: Any, *picks: int) -> Any:
            """The same picks in every 16 bytes, which is what the quick shuffles do."""
            return _shuffle(
                builder, one, other, [start + pick for start in range(0, 16, 4) for pick in picks]
            )

        a, b, c, d = (joined(range(lane, GATHERED, _WORDS)) for lane in range(_WORDS))
        words = []
        for pairs in ((0, 16, 1, 17), (2, 18, 3, 19)):
            ab, cd = interleaved(a, b, *pairs), interleaved(c, d, *pairs)
            words += [interleaved(ab, cd, 0, 1, 16, 17), interleaved(ab, cd, 2, 3, 18, 19)]
        return context.make_tuple(builder, result, words)

    return result(indices, types.int64, records), emit
