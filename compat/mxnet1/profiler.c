/* The profiler's statistics in MXNet 1.x, whose plain function has no options. */

#include "compat.h"

REDEFINE(MXAggregateProfileStatsPrint, const char **out_str, int reset) {
  return bridge_MXAggregateProfileStatsPrint(out_str, reset, 0, 0, 0);
}

int MXAggregateProfileStatsPrintEx(const char **out_str, int reset, int format, int sort_by, int ascending) {
  return bridge_MXAggregateProfileStatsPrint(out_str, reset, format, sort_by, ascending);
}
