/* The test harness, for C and C++. Include it in one file of a program: it defines main.
 *
 * Tests run in source order, or only those named on the command line, and --list prints their names. The first
 * failed check ends the program, and so does a test that leaves a handle, an export or an array's memory behind. */
#ifndef MXBRIDGE_CHECK_H_
#define MXBRIDGE_CHECK_H_

#include <mxnet/c_api.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>
#include <unistd.h>

#define COUNT(array) ((int)(sizeof(array) / sizeof((array)[0])))

/* A table-driven test sets this, so that a failure names its row. */
static const char *check_row = "";

#define FAIL(...)                                                  \
  do {                                                             \
    fprintf(stderr, "%s:%d: %s: ", __FILE__, __LINE__, check_row); \
    fprintf(stderr, __VA_ARGS__);                                  \
    fputc('\n', stderr);                                           \
    _exit(1);                                                      \
  } while (0)

#define CHECK(condition)                               \
  do {                                                 \
    if (!(condition)) FAIL("%s is false", #condition); \
  } while (0)

/* Compares two numbers. A long double holds every 64-bit integer exactly. */
#define CHECK_EQ(actual, expected)                                                           \
  do {                                                                                       \
    long double actual_ = (actual), expected_ = (expected);                                  \
    if (actual_ != expected_) FAIL("%s is %.20Lg, not %.20Lg", #actual, actual_, expected_); \
  } while (0)

#define OK(call)                                                     \
  do {                                                               \
    if ((call) != 0) FAIL("%s failed: %s", #call, MXGetLastError()); \
  } while (0)

/* The call returns -1, and its message contains `words`. */
#define FAILS(call, words)                                                                   \
  do {                                                                                       \
    if ((call) != -1) FAIL("%s did not fail", #call);                                        \
    if (!strstr(MXGetLastError(), words)) FAIL("no \"%s\" in: %s", words, MXGetLastError()); \
  } while (0)

static struct {
  const char *name;
  void (*run)(void);
} check_tests[256];
static int check_test_count;

#define TEST(fact)                                                                  \
  static void fact(void);                                                           \
  __attribute__((constructor(1000 + __LINE__))) static void register_##fact(void) { \
    check_tests[check_test_count].name = #fact;                                     \
    check_tests[check_test_count++].run = fact;                                     \
  }                                                                                 \
  static void fact(void)

static int check_nothing_is_live(void) {
  uint64_t handles, bytes;
  OK(MXGetLiveHandleCount(&handles));
  OK(MXGetLiveByteCount(&bytes));
  return handles == 0 && bytes == 0;
}

int main(int argc, char **argv) {
  int passed = 0;
  setvbuf(stdout, NULL, _IOLBF, 0);
  if (argc == 2 && strcmp(argv[1], "--list") == 0) {
    for (int i = 0; i < check_test_count; i++) puts(check_tests[i].name);
    return 0;
  }
  for (int i = 0; i < check_test_count; i++) {
    int wanted = argc == 1;
    for (int arg = 1; arg < argc; arg++) wanted |= strcmp(argv[arg], check_tests[i].name) == 0;
    if (!wanted) continue;
    puts(check_row = check_tests[i].name);
    check_tests[i].run();
    check_row = check_tests[i].name;
    if (!check_nothing_is_live()) OK(MXNDArrayWaitAll());
    CHECK(check_nothing_is_live());
    passed++;
  }
  if (passed == 0) FAIL("no test ran");
  printf("%d passed\n", passed);
  return 0;
}

#endif
