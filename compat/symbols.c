/* The functions of symbols that both versions have, and that are other forms of libmxbridge's. */

#include "compat.h"

int MXSymbolCreateAtomicSymbol(AtomicSymbolCreator creator, uint32_t num_param, const char **keys, const char **vals,
                               SymbolHandle *out) {
  int version;
  if (refuse_absent_operator(__func__, creator) || MXGetVersion(&version)) return -1;
  return bridge_MXSymbolCreateAtomicSymbolOfVersion(version, creator, num_param, keys, vals, out);
}

int MXSymbolInferTypePartial(SymbolHandle sym, uint32_t num_args, const char **keys, const int *types,
                             uint32_t *in_size, const int **in_data, uint32_t *out_size, const int **out_data,
                             uint32_t *aux_size, const int **aux_data, int *complete) {
  return as_partial(bridge_MXSymbolInferType(sym, num_args, keys, types, in_size, in_data, out_size, out_data, aux_size,
                                             aux_data, complete),
                    complete);
}

/* Defines NNSymbolFoo as MXSymbolFoo. */
#define SAME(name, parameters, arguments) \
  int NNSymbol##name parameters { return MXSymbol##name arguments; }

SAME(CreateAtomicSymbol, (OpHandle op, uint32_t count, const char **keys, const char **vals, SymbolHandle *out),
     (op, count, keys, vals, out))
SAME(CreateVariable, (const char *name, SymbolHandle *out), (name, out))
SAME(CreateGroup, (uint32_t count, SymbolHandle *symbols, SymbolHandle *out), (count, symbols, out))
SAME(Compose, (SymbolHandle symbol, const char *name, uint32_t count, const char **keys, SymbolHandle *args),
     (symbol, name, count, keys, args))
SAME(Copy, (SymbolHandle symbol, SymbolHandle *out), (symbol, out))
SAME(Free, (SymbolHandle symbol), (symbol))
SAME(Print, (SymbolHandle symbol, const char **out), (symbol, out))
SAME(GetAttr, (SymbolHandle symbol, const char *key, const char **out, int *success), (symbol, key, out, success))
SAME(GetChildren, (SymbolHandle symbol, SymbolHandle *out), (symbol, out))
SAME(GetInternals, (SymbolHandle symbol, SymbolHandle *out), (symbol, out))
SAME(GetNumOutputs, (SymbolHandle symbol, uint32_t *out), (symbol, out))
SAME(GetOutput, (SymbolHandle symbol, uint32_t index, SymbolHandle *out), (symbol, index, out))

int NNSymbolListOutputNames(SymbolHandle symbol, uint32_t *out_size, const char ***out) {
  return bridge_MXSymbolListOutputs(symbol, out_size, out);
}

int NNSymbolListAttrs(SymbolHandle symbol, int is_shallow, uint32_t *out_size, const char ***out) {
  return (is_shallow ? bridge_MXSymbolListAttrShallow : bridge_MXSymbolListAttr)(symbol, out_size, out);
}

int NNSymbolSetAttrs(SymbolHandle symbol, uint32_t count, const char **keys, const char **values) {
  REQUIRE(keys);
  REQUIRE(values);
  for (uint32_t i = 0; i < count; i++) {
    if (bridge_MXSymbolSetAttr(symbol, keys[i], values[i])) return -1;
  }
  return 0;
}
