/*
 * The objects of packed functions. The frontend makes one of each tuple or list among the arguments and of each item,
 * and gets one for a list of arrays. An argument is kept only as its text.
 */

#include <inttypes.h>
#include <pthread.h>
#include <search.h>
#include <stdlib.h>
#include <string.h>

#include "packed.h"

/* The frontend gives an object the class that it registered for its type. */
enum { TYPE_PLAIN, TYPE_LIST, TYPE_NEVER_MADE };

typedef struct Object {
  uintptr_t handle; /* No two objects ever have the same. */
  char *text;       /* NULL for a list of arrays */
  int count;
  NDArrayHandle arrays[];
} Object;

static pthread_mutex_t mutex = PTHREAD_MUTEX_INITIALIZER;
static void *live_objects; /* a tree of <search.h> */
static uintptr_t last_handle;

static void lock(void) { pthread_mutex_lock(&mutex); }

static void unlock(void) { pthread_mutex_unlock(&mutex); }

__attribute__((constructor)) static void hold_lock_across_forks(void) { pthread_atfork(lock, unlock, unlock); }

static int compare_handles(const void *a, const void *b) {
  uintptr_t first = *(const uintptr_t *)a, second = *(const uintptr_t *)b;
  return (first > second) - (first < second);
}

/* The live object, or NULL after setting the error. The lock must be held. */
static Object *find(void *handle) {
  uintptr_t key = (uintptr_t)handle;
  Object **found = tfind(&key, &live_objects, compare_handles);
  if (!found) fail(MXErrorKind_Handle, "%p is not the handle of a live object", handle);
  return found ? *found : NULL;
}

static int fail_for_memory(void) { return fail(MXErrorKind_Memory, "MXNetFuncCall: out of memory"); }

static void release(char *text, const NDArrayHandle *arrays, int count) {
  for (int i = 0; i < count; i++) bridge_MXNDArrayFree(arrays[i]);
  free(text);
}

/* Makes the call's result an object that owns the text and the arrays. On failure they are freed. */
static int return_object(PackedCall call, char *text, const NDArrayHandle *arrays, int count) {
  Object *object = malloc(sizeof *object + count * sizeof *arrays);
  bool is_live = false;
  if (object) {
    *object = (Object){.text = text, .count = count};
    for (int i = 0; i < count; i++) object->arrays[i] = arrays[i];
    lock();
    object->handle = ++last_handle;
    call.result->handle = (void *)object->handle;
    is_live = tsearch(object, &live_objects, compare_handles);
    unlock();
  }
  if (!is_live) {
    release(text, arrays, count);
    free(object);
    return fail_for_memory();
  }
  *call.result_code = CODE_OBJECT;
  return 0;
}

int return_list(PackedCall call, const NDArrayHandle *arrays, int count) {
  return return_object(call, NULL, arrays, count);
}

int print_value(FILE *stream, Value value, int code) {
  char real[32], *mark;
  switch (code) {
    case CODE_INTEGER:
      fprintf(stream, "%" PRId64, value.integer);
      return 0;
    case CODE_LARGE_INTEGER:
      fprintf(stream, "%" PRIu64, value.large_integer);
      return 0;
    case CODE_REAL:
      /* The point tells it from an integer, and the locale may have made that a comma. */
      snprintf(real, sizeof real, "%#.17g", value.real);
      if ((mark = strchr(real, ','))) *mark = '.';
      fputs(real, stream);
      return 0;
    case CODE_NONE:
      fputs("None", stream);
      return 0;
    case CODE_TEXT:
      REQUIRE(value.text);
      fputs(value.text, stream);
      return 0;
    case CODE_OBJECT:
      lock();
      Object *object = find(value.handle);
      if (object) fputs(object->text ? object->text : "arrays", stream);
      unlock();
      return object ? 0 : -1;
    default:
      /* No parameter takes this, so an operator that gets it says which one is wrong. */
      fputs(code == CODE_ARRAY ? "array" : "pointer", stream);
      return 0;
  }
}

/* Makes an object of the only argument, or a tuple of all. */
static int make_argument(PackedCall call, bool is_tuple) {
  if (!is_tuple && call.count != 1) return fail(MXErrorKind_Value, "MXNetFuncCall: the function takes one argument");
  char *text;
  size_t length;
  FILE *stream = open_memstream(&text, &length);
  if (!stream) return fail_for_memory();
  int status = 0;
  fputs(is_tuple ? "(" : "", stream);
  for (int i = 0; i < call.count && !status; i++) {
    status = print_value(stream, call.values[i], call.codes[i]);
    fputs(is_tuple ? "," : "", stream);
  }
  fputs(is_tuple ? ")" : "", stream);
  if ((ferror(stream) | fclose(stream)) && !status) status = fail_for_memory();
  if (!status) return return_object(call, text, NULL, 0);
  free(text);
  return status;
}

/* Gives the length of a list of arrays, or a new handle of the item whose index is the second argument. */
static int read_list(PackedCall call, bool wants_item) {
  if (call.count != 1 + wants_item || call.codes[0] != CODE_OBJECT || (wants_item && call.codes[1] != CODE_INTEGER)) {
    return fail(MXErrorKind_Type, "MXNetFuncCall: the function takes a list%s", wants_item ? " and an index" : "");
  }
  lock();
  Object *list = find(call.values[0].handle);
  int status = list ? 0 : -1;
  if (list && !wants_item) {
    call.result->integer = list->count;
  } else if (list && (uint64_t)call.values[1].integer >= (uint64_t)list->count) {
    status = fail(MXErrorKind_Index, "MXNetFuncCall: the list has only %d arrays", list->count);
  } else if (list) {
    status = bridge_MXShallowCopyNDArray(list->arrays[call.values[1].integer], &call.result->handle);
  }
  unlock();
  *call.result_code = wants_item ? CODE_ARRAY : CODE_INTEGER;
  return status;
}

int call_object_function(const char *name, PackedCall call, bool *is_served) {
  *is_served = true;
  if (!strcmp(name, "_Integer") || !strcmp(name, "_Float") || !strcmp(name, "_String"))
    return make_argument(call, false);
  if (!strcmp(name, "_ADT")) return make_argument(call, true);
  if (!strcmp(name, "container._GetADTSize")) return read_list(call, false);
  if (!strcmp(name, "container._GetADTFields")) return read_list(call, true);
  *is_served = false;
  return 0;
}

int MXNetObjectTypeKey2Index(const char *type_key, unsigned *out_tindex) {
  REQUIRE(type_key);
  return SET_RESULT(out_tindex, strcmp(type_key, "MXNet.ADT") == 0 ? TYPE_LIST : TYPE_NEVER_MADE);
}

int MXNetObjectGetTypeIndex(void *handle, unsigned *out_tindex) {
  REQUIRE(out_tindex);
  lock();
  Object *object = find(handle);
  if (object) *out_tindex = object->text ? TYPE_PLAIN : TYPE_LIST;
  unlock();
  return object ? 0 : -1;
}

int MXNetObjectFree(void *handle) {
  if (!handle) return 0;
  lock();
  Object *object = find(handle);
  if (object) tdelete(object, &live_objects, compare_handles);
  unlock();
  if (!object) return -1;
  release(object->text, object->arrays, object->count);
  free(object);
  return 0;
}
