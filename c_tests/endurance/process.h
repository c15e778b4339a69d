/* What the process holds, as the kernel sees it. */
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

#endif
