/*
 * Serves the packed functions of mx.np and mx.npx, by running operators.
 *
 * An operator's declaration gives the signatures that it serves, and a call takes the one that its arguments fit.
 * A signature has a slot for each argument:
 *
 *   @            an input
 *   *            any number of inputs
 *   out          the output, or None
 *   'text'       an argument that must have this value, since the operator has no other
 *   name         the parameter of that name, which is left out if it is None
 *   name|text    the same, but None stands for the text. `float` and `range` stand for a default dtype.
 *   scalar       the parameter of that name, and is_int
 */

#include "packed.h"

#include <stdlib.h>
#include <string.h>

enum { MAX_SLOTS = 7, MAX_NAME = 32 };

typedef struct Signature {
  const char *function, *op;
  bool gives_list; /* even of one array */
  const char *slots[MAX_SLOTS + 1];
} Signature;

/* Sorted by function. */
static const Signature SIGNATURES[] = {
#define CALL(function, op, gives_list, ...) {function, op, gives_list, {__VA_ARGS__}},
#include "names/packed_calls.inc"
};

/* The first signature whose function does not sort before `name`. */
static const Signature *first_signature(const char *name) {
  size_t low = 0, high = COUNT(SIGNATURES);
  while (low < high) {
    size_t middle = (low + high) / 2;
    if (strcmp(SIGNATURES[middle].function, name) < 0) {
      low = middle + 1;
    } else {
      high = middle;
    }
  }
  return &SIGNATURES[low];
}

static bool has_value(Value value, int code, const char *quoted) {
  char text[MAX_NAME] = "";
  if (code == CODE_INTEGER) snprintf(text, sizeof text, "'%lld'", (long long)value.integer);
  if (code == CODE_TEXT && value.text) snprintf(text, sizeof text, "'%s'", value.text);
  return strcmp(text, quoted) == 0;
}

/* The number of arguments from `first` on that a slot takes, or 0 if they do not fit it. */
static int arguments_for(const char *slot, PackedCall call, int first) {
  int end = first;
  while (*slot == '*' && end < call.count && call.codes[end] == CODE_ARRAY) end++;
  if (*slot == '*' || first == call.count) return end - first;
  int code = call.codes[first];
  if (*slot == '\'') return has_value(call.values[first], code, slot);
  if (strcmp(slot, "out") == 0) return code == CODE_ARRAY || code == CODE_NONE;
  if (strcmp(slot, "scalar") == 0) return code == CODE_INTEGER || code == CODE_LARGE_INTEGER || code == CODE_REAL;
  return (code == CODE_ARRAY) == (*slot == '@');
}

static bool fits(const Signature *signature, PackedCall call) {
  int next = 0;
  for (const char *const *slot = signature->slots; *slot; slot++) {
    int taken = arguments_for(*slot, call, next);
    if (!taken) return false;
    next += taken;
  }
  return next == call.count;
}

/* The value that a slot's `|text` gives a parameter that is None. */
static const char *default_value(const char *text) {
  bool is_numpy_default;
  MXIsNumpyDefaultDtype(&is_numpy_default);
  if (strcmp(text, "float") == 0) return is_numpy_default ? "float64" : "float32";
  if (strcmp(text, "range") == 0) return is_numpy_default ? "int64" : "float32";
  return text;
}

/* Writes the key and the value of each parameter that a slot gives, each with a NUL after it. */
static int print_parameter(FILE *stream, const char *slot, Value value, int code) {
  int name_length = strcspn(slot, "|");
  if (code == CODE_NONE && !slot[name_length]) return 0;
  if (code == CODE_NONE) value.text = default_value(slot + name_length + 1), code = CODE_TEXT;
  if (strcmp(slot, "scalar") == 0) fprintf(stream, "is_int%c%d%c", 0, code != CODE_REAL, 0);
  fprintf(stream, "%.*s%c", name_length, slot, 0);
  int status = print_value(stream, value, code);
  fputc(0, stream);
  return status;
}

/* The arguments of MXImperativeInvoke. */
typedef struct Invocation {
  NDArrayHandle *inputs;
  int num_inputs;
  int out; /* the position of the output among the call's arguments, or -1 */
  char *parameters;
  size_t length; /* of the parameters' keys and values together */
} Invocation;

static int collect(const Signature *signature, PackedCall call, Invocation *into) {
  FILE *stream = into->inputs ? open_memstream(&into->parameters, &into->length) : NULL;
  int status = 0, next = 0;
  for (const char *const *slots = signature->slots; stream && *slots && !status; slots++) {
    const char *slot = *slots;
    for (int end = next + arguments_for(slot, call, next); next < end; next++) {
      if (*slot == '@' || *slot == '*') {
        into->inputs[into->num_inputs++] = call.values[next].handle;
      } else if (strcmp(slot, "out") == 0) {
        into->out = call.codes[next] == CODE_ARRAY ? next : -1;
      } else if (*slot != '\'') {
        status = print_parameter(stream, slot, call.values[next], call.codes[next]);
      }
    }
  }
  bool has_memory = stream && !(ferror(stream) | fclose(stream));
  return has_memory || status ? status : fail(MXErrorKind_Memory, "MXNetFuncCall: out of memory");
}

static int invoke(const Signature *signature, PackedCall call, const Invocation *invocation) {
  const char *keys[MAX_SLOTS + 1], *values[MAX_SLOTS + 1], *text = invocation->parameters;
  int num_params = 0;
  for (; text < invocation->parameters + invocation->length; num_params++) {
    keys[num_params] = text;
    values[num_params] = text + strlen(text) + 1;
    text = values[num_params] + strlen(values[num_params]) + 1;
  }
  int num_outputs = invocation->out >= 0;
  NDArrayHandle given = num_outputs ? call.values[invocation->out].handle : NULL,
                *outputs = num_outputs ? &given : NULL;
  OpHandle op;
  if (bridge_NNGetOpHandle(signature->op, &op) ||
      bridge_MXImperativeInvoke(op, invocation->num_inputs, invocation->inputs, &num_outputs, &outputs, num_params,
                                keys, values, NULL)) {
    return -1;
  }
  if (invocation->out >= 0) {
    call.result->integer = invocation->out;
    *call.result_code = CODE_ARGUMENT;
    return 0;
  }
  if (signature->gives_list || num_outputs > 1) return return_list(call, outputs, num_outputs);
  call.result->handle = outputs[0];
  *call.result_code = CODE_ARRAY;
  return 0;
}

int MXNetFuncCall(void *function, Value *values, int *codes, int count, Value *result, int *result_code) {
  const char *name = packed_function_name(function);
  if (!name) return fail(MXErrorKind_Handle, "MXNetFuncCall: function is not one of those listed");
  if (count < 0 || (count > 0 && !(values && codes))) return fail(MXErrorKind_Value, "MXNetFuncCall: no arguments");
  REQUIRE(result);
  REQUIRE(result_code);
  PackedCall call = {values, codes, count, result, result_code};
  bool is_served;
  int status = call_object_function(name, call, &is_served);
  if (is_served) return status;

  const Signature *end = SIGNATURES + COUNT(SIGNATURES);
  for (const Signature *signature = first_signature(name); signature < end && !strcmp(signature->function, name);
       signature++) {
    if (!fits(signature, call)) continue;
    Invocation invocation = {.inputs = malloc(count * sizeof(NDArrayHandle)), .out = -1};
    status = collect(signature, call, &invocation) ? -1 : invoke(signature, call, &invocation);
    free(invocation.inputs);
    free(invocation.parameters);
    return status;
  }
  return refuse_packed_function(function);
}
