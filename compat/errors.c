/* Keeps each thread's last error, which comes from the stand-in or from libmxbridge. */

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compat.h"

static _Thread_local MXErrorKind last_kind;
static _Thread_local MXErrorDetail last_detail;
static _Thread_local char last_message[4096];

int fail(MXErrorKind kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t length = vsnprintf(last_message, sizeof last_message, format, arguments);
  va_end(arguments);
  if (length >= sizeof last_message) {
    /* The frontends decode the message as UTF-8, so the cut must not split a character. */
    char *end = last_message + sizeof last_message - sizeof "...";
    while (end > last_message && (*end & 0xC0) == 0x80) end--;
    strcpy(end, "...");
  }
  last_kind = kind;
  last_detail = MXErrorDetail_None;
  return -1;
}

/* The frontends raise the exception that a message's first word names, and otherwise MXNetError. */
int refuse(const char *function, const char *feature) {
  return fail(MXErrorKind_Unsupported, "NotImplementedError: %s: mxbridge has no %s", function, feature);
}

int refuse_and_print(const char *function, const char *feature, atomic_bool *was_printed) {
  if (!atomic_exchange(was_printed, true)) fprintf(stderr, "mxbridge: there is no %s, so each call fails\n", feature);
  return refuse(function, feature);
}

static bool is_legacy_shape_mode(void) {
  int is_numpy_shape = 0;
  bridge_MXIsNumpyShape(&is_numpy_shape);
  return !is_numpy_shape;
}

/* Programs catch MXNetError, so a message names another exception only where MXNet raises that exception too. */
static const char *exception_prefix(const char *function, MXErrorKind kind, MXErrorDetail detail) {
  if (kind == MXErrorKind_Index && detail == MXErrorDetail_GatherIndex) return "IndexError: ";
  /* In the legacy shape mode, MXNet's function lets a reshape drop elements, and its frontend raises ValueError. */
  if (detail == MXErrorDetail_ReshapeShrinks && strcmp(function, "MXNDArrayReshape64") == 0 && is_legacy_shape_mode()) {
    return "ValueError: ";
  }
  return "";
}

int relay(const char *function, MXErrorKind kind, MXErrorDetail detail, const char *message) {
  fail(kind, "%s%s", exception_prefix(function, kind, detail), message);
  last_detail = detail;
  return -1;
}

const char *MXGetLastError(void) { return last_message; }

int MXGetLastErrorKind(void) { return last_kind; }

int MXGetLastErrorDetail(void) { return last_detail; }

const char *NNGetLastError(void) { return last_message; }

void NNAPISetLastError(const char *message) {
  if (message != last_message) fail(MXErrorKind_Operation, "%s", message ? message : "");
}
