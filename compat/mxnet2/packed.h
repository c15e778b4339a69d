/* The values that MXNet 2.0's frontend passes to packed functions, and the objects among them. */

#ifndef MXBRIDGE_COMPAT_PACKED_H_
#define MXBRIDGE_COMPAT_PACKED_H_

#include <stdio.h>

#include "compat.h"

typedef union Value {
  int64_t integer;
  uint64_t large_integer;
  double real;
  void *handle;
  const char *text;
} Value;

/* Which member a Value has. The numbers are MXNet's. */
enum {
  CODE_INTEGER = 0,
  CODE_LARGE_INTEGER = 1,
  CODE_REAL = 2,
  CODE_NONE = 4,
  CODE_OBJECT = 7,
  CODE_TEXT = 8,
  CODE_ARGUMENT = 10, /* of a result that is one of the call's arguments, whose position `integer` gives */
  CODE_ARRAY = 11,
};

typedef struct PackedCall {
  const Value *values;
  const int *codes;
  int count;
  Value *result;
  int *result_code;
} PackedCall;

int MXIsNumpyDefaultDtype(bool *curr);

/* Writes a value as Python prints it, which is how operators take their parameters. */
int print_value(FILE *stream, Value value, int code);

/* Makes the call's result a list that owns the arrays. On failure they are freed. */
int return_list(PackedCall call, const NDArrayHandle *arrays, int count);

/* Runs a function that makes or reads an object, and sets `*is_served`. It does nothing for any other name. */
int call_object_function(const char *name, PackedCall call, bool *is_served);

#endif
