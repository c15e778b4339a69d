/*
 * Lists the iterators, datasets and packed functions that the frontends enumerate during `import mxnet`.
 *
 * Mostly only the names exist, so that the import succeeds and a use fails with our message. The exceptions are the
 * iterators of libmxbridge, and the packed functions that mxnet2/packed.c serves.
 * A handle is the address of the list item that holds its name.
 */

#include <stdio.h>
#include <stdlib.h>
#include <string.h>

#include "compat.h"

enum { MAX_CREATORS = 12 };

typedef struct Registry {
  uint32_t count;
  const char *names[MAX_CREATORS];
  void *handles[MAX_CREATORS];
} Registry;

static Registry iterators = {.names = {"CSVIter", "ImageDetRecordIter", "ImageRecordInt8Iter", "ImageRecordIter",
                                       "ImageRecordIter_v1", "ImageRecordUInt8Iter", "ImageRecordUInt8Iter_v1",
                                       "LibSVMIter", "MNISTIter",
#if MXNET_MAJOR == 2
                                       "RandomSampler", "SequentialSampler", "ThreadedDataLoader"
#endif
                             }};
static Registry datasets = {.names = {"GroupDataset", "ImageRecordFileDataset", "ImageSequenceDataset",
                                      "IndexedDataset", "LazyTransformDataset", "NDArrayDataset", "RecordFileDataset"}};
static Registry batchifiers = {.names = {"GroupBatchify", "PadBatchify", "StackBatchify"}};
static Registry legacy_functions;

__attribute__((constructor)) static void make_handles(void) {
  Registry *all[] = {&iterators, &datasets, &batchifiers};
  for (size_t i = 0; i < COUNT(all); i++) {
    for (Registry *list = all[i]; list->count < MAX_CREATORS && list->names[list->count]; list->count++) {
      list->handles[list->count] = &list->names[list->count];
    }
  }
}

static int describe(const char *function, const Registry *registry, void *creator, const char **name,
                    const char **description, uint32_t *num_args, const char ***arg_names, const char ***arg_type_infos,
                    const char ***arg_descriptions) {
  if (!is_listed(creator, registry->names, registry->count)) {
    return fail(MXErrorKind_Handle, "%s: creator is not one of those listed", function);
  }
  if (!name || !description || !num_args || !arg_names || !arg_type_infos || !arg_descriptions) {
    return fail(MXErrorKind_Value, "%s: a pointer for a result is NULL", function);
  }
  *name = *(const char **)creator;
  *description = "mxbridge does not have this. Creating one raises an error.";
  *num_args = 0;
  *arg_names = *arg_type_infos = *arg_descriptions = NULL;
  return 0;
}

#define LIST(function, registry)                        \
  int function(uint32_t *out_size, void ***out_array) { \
    REQUIRE(out_size);                                  \
    REQUIRE(out_array);                                 \
    *out_size = registry.count;                         \
    *out_array = registry.handles;                      \
    return 0;                                           \
  }

#define DESCRIBE(function, registry)                                                                                \
  int function(void *creator, const char **name, const char **description, uint32_t *num_args, const char ***names, \
               const char ***types, const char ***descriptions) {                                                   \
    return describe(__func__, &registry, creator, name, description, num_args, names, types, descriptions);         \
  }

LIST(MXListFunctions, legacy_functions)
LIST(MXListDataIters, iterators)
#if MXNET_MAJOR == 2
LIST(MXListDatasets, datasets)
DESCRIBE(MXDatasetGetDatasetInfo, datasets)
LIST(MXListBatchifyFunctions, batchifiers)
DESCRIBE(MXBatchifyFunctionGetFunctionInfo, batchifiers)
#endif

/* The iterator of libmxbridge that serves a listed one, or NULL. `dtype` gets the one that the name implies, or NULL.
 */
static DataIterCreator served_by(DataIterCreator creator, const char **dtype) {
  if (!is_listed(creator, iterators.names, iterators.count)) return NULL;
  const char *wanted = *(const char **)creator, *name, *text, **list;
  *dtype = strcmp(wanted, "ImageRecordUInt8Iter") == 0  ? "uint8"
           : strcmp(wanted, "ImageRecordInt8Iter") == 0 ? "int8"
                                                        : NULL;
  uint32_t count = 0, size;
  DataIterCreator *ours;
  bridge_MXListDataIters(&count, &ours);
  for (uint32_t i = 0; i < count; i++) {
    if (bridge_MXDataIterGetIterInfo(ours[i], &name, &text, &size, &list, &list, &list)) return NULL;
    if (strcmp(name, *dtype ? "ImageRecordIter" : wanted) == 0) return ours[i];
  }
  return NULL;
}

int MXDataIterGetIterInfo(DataIterCreator creator, const char **name, const char **description, uint32_t *num_args,
                          const char ***names, const char ***types, const char ***descriptions) {
  if (describe(__func__, &iterators, creator, name, description, num_args, names, types, descriptions)) return -1;
  const char *dtype, *own_name;
  DataIterCreator ours = served_by(creator, &dtype);
  return ours ? bridge_MXDataIterGetIterInfo(ours, &own_name, description, num_args, names, types, descriptions) : 0;
}

int MXDataIterCreateIter(DataIterCreator creator, uint32_t num_param, const char **keys, const char **vals,
                         DataIterHandle *out) {
  if (!is_listed(creator, iterators.names, iterators.count)) {
    return fail(MXErrorKind_Handle, "%s: creator is not one of those listed", __func__);
  }
  const char *dtype;
  DataIterCreator ours = served_by(creator, &dtype);
  if (!ours) {
    char feature[128];
    snprintf(feature, sizeof feature, "%s; it has ImageRecordIter and CSVIter", *(const char **)creator);
    return refuse(__func__, feature);
  }
  if (!dtype || !keys || !vals) return bridge_MXDataIterCreateIter(ours, num_param, keys, vals, out);
  /* Of two equal keys, the first counts. */
  size_t count = (size_t)num_param + 1;
  const char **all = malloc(2 * count * sizeof *all);
  if (!all) return fail(MXErrorKind_Memory, "%s: out of memory", __func__);
  all[0] = "dtype", all[count] = dtype;
  memcpy(all + 1, keys, num_param * sizeof *all);
  memcpy(all + count + 1, vals, num_param * sizeof *all);
  int status = bridge_MXDataIterCreateIter(ours, count, all, all + count, out);
  free(all);
  return status;
}

static const char *PACKED_FUNCTIONS[] = {
#define NAME(name) #name,
#include "names/packed_functions.inc"
};

int MXNetFuncListGlobalNames(int *out_size, const char ***out_array) {
  REQUIRE(out_size);
  REQUIRE(out_array);
  *out_size = COUNT(PACKED_FUNCTIONS);
  *out_array = PACKED_FUNCTIONS;
  return 0;
}

/* As in MXNet, an unknown name gives NULL. */
int MXNetFuncGetGlobal(const char *name, void **out) {
  REQUIRE(name);
  REQUIRE(out);
  *out = NULL;
  for (size_t i = 0; i < COUNT(PACKED_FUNCTIONS) && !*out; i++) {
    if (strcmp(PACKED_FUNCTIONS[i], name) == 0) *out = &PACKED_FUNCTIONS[i];
  }
  return 0;
}

/* Nothing was allocated for the handle. */
int MXNetFuncFree(void *function) {
  (void)function;
  return 0;
}

const char *packed_function_name(void *function) {
  return is_listed(function, PACKED_FUNCTIONS, COUNT(PACKED_FUNCTIONS)) ? *(const char **)function : NULL;
}

int refuse_packed_function(void *function) {
  static atomic_bool was_refused[COUNT(PACKED_FUNCTIONS)];
  char feature[128];
  snprintf(feature, sizeof feature, "packed function %s for such arguments", packed_function_name(function));
  return refuse_and_print("MXNetFuncCall", feature, &was_refused[(const char **)function - PACKED_FUNCTIONS]);
}

/* `import mxnet` registers four custom operators. They never run, because the operator Custom is absent. */
int MXCustomOpRegister(const char *op_type, void *creator) {
  REQUIRE(op_type);
  REQUIRE(creator);
  return 0;
}
