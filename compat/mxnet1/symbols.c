/* MXNet 1.x's inference of shapes. MXNet 2.0 dropped the unsigned functions and gave their names to the Ex ones. */

#include "compat.h"

/* Defines a function and its partial form as libmxbridge's `wide`, whose extents are of the type `Passed`. */
#define INFER_SHAPE(suffix, wide, Start, Size, Rank, Extent, Passed)                                              \
  REDEFINE(MXSymbolInferShape##suffix, SymbolHandle sym, uint32_t count, const char **keys, const Start *starts,  \
           const Extent *extents, SHAPE_RESULTS(Size, Rank, Extent)) {                                            \
    return bridge_##wide(sym, count, keys, starts, (const Passed *)extents, PASS_SHAPE_RESULTS(Passed));          \
  }                                                                                                               \
  int MXSymbolInferShapePartial##suffix(SymbolHandle sym, uint32_t count, const char **keys, const Start *starts, \
                                        const Extent *extents, SHAPE_RESULTS(Size, Rank, Extent)) {               \
    int status = bridge_##wide(sym, count, keys, starts, (const Passed *)extents, PASS_SHAPE_RESULTS(Passed));    \
    return as_partial(status, complete);                                                                          \
  }

INFER_SHAPE(, MXSymbolInferShape, uint32_t, uint32_t, uint32_t, uint32_t, int)
INFER_SHAPE(Ex, MXSymbolInferShape, uint32_t, uint32_t, int, int, int)
INFER_SHAPE(Ex64, MXSymbolInferShape64, int64_t, size_t, int, int64_t, int64_t)
