/* A client of MXNet, which knows nothing of mxbridge. */
#include <stdio.h>

int MXGetVersion(int *out);

int main(void) {
  int version;
  return MXGetVersion(&version) || printf("%d\n", version) < 0;
}
