/* What the process holds, as the kernel sees it, and scratch files. */
#ifndef MXBRIDGE_ENDURANCE_PROCESS_H_
#define MXBRIDGE_ENDURANCE_PROCESS_H_

#include "check.h"

enum { MIB = 1 << 20 };

/* A field of /proc/self/status: bytes for a size, and else a count. */
static inline int64_t status_of(const char *field) {
  FILE *status = fopen("/proc/self/status", "r");
  char line[256];
  while (fgets(line, sizeof line, status) && strncmp(line, field, strlen(field)) != 0) continue;
  fclose(status);
  return atoll(line + strlen(field) + 1) * (strstr(line, "kB") ? 1024 : 1);
}

typedef struct {
  char text[256];
} Path;

static inline Path scratch_file(void) {
  Path path;
  snprintf(path.text, sizeof path.text, "%s/mxbridge-XXXXXX", getenv("TMPDIR") ? getenv("TMPDIR") : "/tmp");
  CHECK(close(mkstemp(path.text)) == 0);
  return path;
}

/* Runs an operator with at most one parameter. A NULL `*out` asks for a new array. */
static inline int run(const char *name, int count, NDArrayHandle *inputs, NDArrayHandle *out, const char *key,
                      const char *value) {
  OpHandle op;
  OK(NNGetOpHandle(name, &op));
  int num_outputs = *out != NULL;
  NDArrayHandle *outputs = *out ? out : NULL;
  int status = MXImperativeInvoke(op, count, inputs, &num_outputs, &outputs, key != NULL, &key, &value, NULL);
  if (status == 0) *out = outputs[0];
  return status;
}

#endif
