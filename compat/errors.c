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

/*
 * Programs catch MXNetError, and Python's ValueError or TypeError would slip past them. So an error gets another
 * type only where it has one in MXNet: when gather_nd meets an index that is out of bounds.
 */
int relay(MXErrorKind kind, const char *message) {
  bool is_from_indices = kind == MXErrorKind_Index && strstr(message, "gather_nd");
  return fail(kind, "%s%s", is_from_indices ? "IndexError: " : "", message);
}

const char *MXGetLastError(void) { return last_message; }

int MXGetLastErrorKind(void) { return last_kind; }

const char *NNGetLastError(void) { return last_message; }

void NNAPISetLastError(const char *message) {
  if (message != last_message) fail(MXErrorKind_Operation, "%s", message ? message : "");
}
