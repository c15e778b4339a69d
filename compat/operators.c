/*
 * Lists every operator of MXNet, and refuses by name each operator that libmxbridge lacks.
 *
 * The wheels hold a Python placeholder for each operator. Unless the library lists the operator's name, the placeholder
 * stays and silently returns (0,).
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compat.h"

/* MXNet's operator names, sorted. An absent operator's handle is the address of its item. */
static const char *NAMES[] = {
#define NAME(name) #name,
#include "names/operators.inc"
};

/* The handle for each item of NAMES. */
static AtomicSymbolCreator handles[COUNT(NAMES)];

/* Those handles, each once. A generator of wrappers would define an operator again for each of its aliases. */
static AtomicSymbolCreator creators[COUNT(NAMES)];
static uint32_t creator_count;

static int compare_names(const void *name, const void *item) { return strcmp(name, *(const char *const *)item); }

static const char **find(const char *name) { return bsearch(name, NAMES, COUNT(NAMES), sizeof *NAMES, compare_names); }

static bool is_absent(AtomicSymbolCreator creator) { return is_listed(creator, NAMES, COUNT(NAMES)); }

/* Looks up only the names that libmxbridge lists, because a failed lookup would set the last error. */
__attribute__((constructor)) static void find_handles(void) {
  uint32_t count = 0;
  const char **present;
  for (size_t i = 0; i < COUNT(NAMES); i++) handles[i] = &NAMES[i];
  bridge_MXListAllOpNames(&count, &present);
  for (uint32_t i = 0; i < count; i++) {
    const char **item = find(present[i]);
    if (item) bridge_NNGetOpHandle(*item, &handles[item - NAMES]);
  }
  for (size_t i = 0; i < COUNT(NAMES); i++) {
    uint32_t known = is_absent(handles[i]) ? creator_count : 0;
    while (known < creator_count && creators[known] != handles[i]) known++;
    if (known == creator_count) creators[creator_count++] = handles[i];
  }
}

int MXListAllOpNames(uint32_t *out_size, const char ***out_array) {
  REQUIRE(out_size);
  REQUIRE(out_array);
  *out_size = COUNT(NAMES);
  *out_array = NAMES;
  return 0;
}

int NNListAllOpNames(uint32_t *out_size, const char ***out_array) { return MXListAllOpNames(out_size, out_array); }

int NNGetOpHandle(const char *op_name, OpHandle *op_out) {
  const char **item = op_name && op_out ? find(op_name) : NULL;
  if (!item) return bridge_NNGetOpHandle(op_name, op_out);
  *op_out = handles[item - NAMES];
  return 0;
}

int MXSymbolListAtomicSymbolCreators(uint32_t *out_size, AtomicSymbolCreator **out_array) {
  REQUIRE(out_size);
  REQUIRE(out_array);
  *out_size = creator_count;
  *out_array = creators;
  return 0;
}

int NNListUniqueOps(uint32_t *out_size, OpHandle **out_array) {
  return MXSymbolListAtomicSymbolCreators(out_size, out_array);
}

/*
 * The arguments reported for an absent operator. The frontends build a Python signature from them, so there are enough
 * for any call by position to reach our error instead of a TypeError.
 */
static const char *ANY_NAMES[] = {"arg0", "arg1", "arg2", "arg3", "arg4",  "arg5",
                                  "arg6", "arg7", "arg8", "arg9", "arg10", "arg11"};
static const char *ANY_TYPES[] = {[0 ... COUNT(ANY_NAMES) - 1] = "string, optional, default=''"};
static const char *ANY_DESCRIPTIONS[] = {[0 ... COUNT(ANY_NAMES) - 1] = ""};

int MXSymbolGetAtomicSymbolInfo(AtomicSymbolCreator creator, const char **name, const char **description,
                                uint32_t *num_args, const char ***arg_names, const char ***arg_type_infos,
                                const char ***arg_descriptions, const char **key_var_num_args,
                                const char **return_type) {
  if (!is_absent(creator)) {
    /* An operator has this version's arguments, and keeps MXNet's name. */
    const char *own_name;
    if (bridge_MXSymbolGetAtomicSymbolInfo(creator, name, description, num_args, arg_names, arg_type_infos,
                                           arg_descriptions, key_var_num_args, return_type)) {
      return -1;
    }
    return bridge_MXSymbolGetAtomicSymbolInfo(in_this_version(creator), &own_name, description, num_args, arg_names,
                                              arg_type_infos, arg_descriptions, key_var_num_args, return_type);
  }
  REQUIRE(name);
  REQUIRE(description);
  REQUIRE(num_args);
  REQUIRE(arg_names);
  REQUIRE(arg_type_infos);
  REQUIRE(arg_descriptions);
  REQUIRE(key_var_num_args);
  *name = *(const char **)creator;
  *description = "mxbridge does not have this operator. A call raises an error.";
  *num_args = COUNT(ANY_NAMES);
  *arg_names = ANY_NAMES;
  *arg_type_infos = ANY_TYPES;
  *arg_descriptions = ANY_DESCRIPTIONS;
  *key_var_num_args = "";
  if (return_type) *return_type = "";
  return 0;
}

int NNGetOpInfo(OpHandle op, const char **name, const char **description, uint32_t *num_args, const char ***arg_names,
                const char ***arg_type_infos, const char ***arg_descriptions, const char **return_type) {
  const char *count_key;
  return MXSymbolGetAtomicSymbolInfo(op, name, description, num_args, arg_names, arg_type_infos, arg_descriptions,
                                     &count_key, return_type);
}

int MXSymbolGetAtomicSymbolName(AtomicSymbolCreator creator, const char **name) {
  uint32_t count;
  const char *text, **list;
  return NNGetOpInfo(creator, name, &text, &count, &list, &list, &list, NULL);
}

int refuse_absent_operator(const char *function, AtomicSymbolCreator creator) {
  if (!is_absent(creator)) return 0;
  static atomic_bool was_refused[COUNT(NAMES)];
  char feature[128];
  snprintf(feature, sizeof feature, "operator %s", *(const char **)creator);
  return refuse_and_print(function, feature, &was_refused[(const char **)creator - NAMES]);
}

static bool has_parameters(AtomicSymbolCreator creator) {
  /* A cache of operators that are known to have some. Its length is a prime, so that handles spread over it. */
  static _Atomic(AtomicSymbolCreator) known[1021];
  _Atomic(AtomicSymbolCreator) *entry = &known[(uintptr_t)creator % COUNT(known)];
  if (atomic_load_explicit(entry, memory_order_relaxed) == creator) return true;

  uint32_t count;
  const char *text, **types, **list;
  if (bridge_MXSymbolGetAtomicSymbolInfo(creator, &text, &text, &count, &list, &types, &list, &text, NULL)) return true;
  while (count > 0 && strncmp(types[count - 1], "NDArray", strlen("NDArray")) == 0) count--;
  if (count > 0) atomic_store_explicit(entry, creator, memory_order_relaxed);
  return count > 0;
}

int invoke_operator(AtomicSymbolCreator creator, int num_inputs, NDArrayHandle *inputs, int *num_outputs,
                    NDArrayHandle **outputs, int num_params, const char **keys, const char **values,
                    const int **out_stypes) {
  if (refuse_absent_operator("MXImperativeInvoke", creator)) return -1;
  if (refuse_training_of(creator, num_params, values)) return -1;
  creator = in_this_version(creator);
  /* MXNet reads no keys for an operator that has no parameters, and programs pass some, as in zeros_like(dtype=...). */
  if (num_params > 0 && !has_parameters(creator)) num_params = 0;
  return bridge_MXImperativeInvoke(creator, num_inputs, inputs, num_outputs, outputs, num_params, keys, values,
                                   out_stypes);
}
