/* A temporary directory for tests that write files. Each test must leave it empty. */
#ifndef MXBRIDGE_SCRATCH_H_
#define MXBRIDGE_SCRATCH_H_

#include <dirent.h>

#include "check.h"

static char scratch_directory[] = "/tmp/mxbridge-test-XXXXXX";

__attribute__((constructor(101))) static void enter_scratch(void) {
  CHECK(mkdtemp(scratch_directory) && chdir(scratch_directory) == 0);
}

__attribute__((destructor)) static void leave_scratch(void) { CHECK(rmdir(scratch_directory) == 0); }

/* Counts hidden entries too, but not "." and "..". */
static inline int entries_in(const char *path) {
  DIR *directory = opendir(path);
  int count = -2;
  while (readdir(directory)) count++;
  closedir(directory);
  return count;
}

static inline size_t read_file(const char *path, void *bytes, size_t room) {
  FILE *file = fopen(path, "rb");
  CHECK(file);
  size_t size = fread(bytes, 1, room, file);
  fclose(file);
  return size;
}

#endif
