/* The thread's last error, whether it arose here or in libmxbridge. */

#include <stdarg.h>
#include <stdio.h>
#include <string.h>

#include "compat.h"

static _Thread_local MXErrorKind last_kind;
static _Thread_local char last_message[4096];

int fail(MXErrorKind kind, const char *format, ...) {
  va_list arguments;
  va_start(arguments, format);
  size_t length = vsnprintf(last_message, sizeof last_message, format, arguments);
  va_end(arguments);
  if (length >= sizeof last_message) {
    /* The frontends decode the text, and would choke on half a UTF-8 character. */
    char *end = last_message + sizeof last_message - sizeof "...";
    while (end > last_message && (*end & 0xC0) == 0x80) end--;
    strcpy(end, "...");
  }
  last_kind = kind;
  return -1;
}

/* The frontends raise the exception that a message's first word names, and otherwise MXNetError. */
int lack(const char *function, const char *feature) {
  return fail(MXErrorKind_Unsupported, "NotImplementedError: %s: mxbridge has no %s", function, feature);
}

static bool is_shrinking_reshape(const char *message) {
  const char *sizes = strstr(message, "MXNDArrayReshape64") ? strstr(message, "change from") : NULL;
  long long before, after;
  int is_numpy_shape = 0;
  bridge_MXIsNumpyShape(&is_numpy_shape);
  return sizes && !is_numpy_shape && sscanf(sizes, "change from %lld to %lld", &before, &after) == 2 && after < before;
}

/*
 * Programs catch MXNetError, and Python's own exceptions would slip past them. So an error gets another type
 * only where it has one on MXNet. In the legacy shape mode its library lets a reshape drop elements, and its
 * frontend then raises ValueError.
 */
static const char *prefix(MXErrorKind kind, const char *message) {
  if (kind == MXErrorKind_Index && strstr(message, "gather_nd")) return "IndexError: ";
  return is_shrinking_reshape(message) ? "ValueError: " : "";
}

int relay(MXErrorKind kind, const char *message) { return fail(kind, "%s%s", prefix(kind, message), message); }

const char *MXGetLastError(void) { return last_message; }

int MXGetLastErrorKind(void) { return last_kind; }

const char *NNGetLastError(void) { return last_message; }

void NNAPISetLastError(const char *message) {
  if (message != last_message) fail(MXErrorKind_Operation, "%s", message ? message : "");
}
