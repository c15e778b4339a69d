/* MXNet 2.0's partial inference of shapes. */

#include "compat.h"

int MXSymbolInferShapePartial(SymbolHandle sym, uint32_t count, const char **keys, const uint32_t *starts,
                              const int *extents, SHAPE_RESULTS(uint32_t, int, int)) {
  return as_partial(bridge_MXSymbolInferShape(sym, count, keys, starts, extents, PASS_SHAPE_RESULTS(int)), complete);
}

int MXSymbolInferShapePartial64(SymbolHandle sym, uint32_t count, const char **keys, const int64_t *starts,
                                const int64_t *extents, SHAPE_RESULTS(size_t, int, int64_t)) {
  return as_partial(bridge_MXSymbolInferShape64(sym, count, keys, starts, extents, PASS_SHAPE_RESULTS(int64_t)),
                    complete);
}
