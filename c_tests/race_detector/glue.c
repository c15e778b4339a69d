/* Linked into the library for `make test-tsan`.
 *
 * rustc instruments our crates and whatever they inline, but Rust's standard library comes prebuilt. This
 * file tells the detector about the ordering that it would miss there, and about nothing else. */
#include <sanitizer/tsan_interface.h>
#include <stdbool.h>
#include <stdint.h>
#include <string.h>

/* LLVM calls these. GCC's older runtimes lack them, and intercept libc's functions instead. */
void *__tsan_memcpy(void *to, const void *from, size_t size) { return memcpy(to, from, size); }
void *__tsan_memmove(void *to, const void *from, size_t size) { return memmove(to, from, size); }
void *__tsan_memset(void *to, int byte, size_t size) { return memset(to, byte, size); }

/* Declares a function that the linker's --wrap replaces, and starts to define its replacement. */
#define WRAP(symbol, result, name, parameters)                \
  result real_##name parameters __asm__("__real_" symbol);    \
  result wrapped_##name parameters __asm__("__wrap_" symbol); \
  result wrapped_##name parameters

WRAP(LOCK_CONTENDED, void, lock_contended, (void *mutex)) {
  real_lock_contended(mutex);
  __tsan_acquire(mutex);
}

WRAP(WAIT, void, wait, (void *condvar, void *mutex)) {
  __tsan_release(mutex);
  real_wait(condvar, mutex);
  __tsan_acquire(mutex);
}

WRAP(WAIT_TIMEOUT, bool, wait_timeout, (void *condvar, void *mutex, uint64_t seconds, uint32_t nanoseconds)) {
  __tsan_release(mutex);
  bool notified = real_wait_timeout(condvar, mutex, seconds, nanoseconds);
  __tsan_acquire(mutex);
  return notified;
}

/* `Arc` follows its last decrement with an acquire fence, and the detector ignores fences. */
WRAP("__tsan_atomic64_fetch_sub", uint64_t, fetch_sub, (uint64_t *counter, uint64_t amount, int order)) {
  uint64_t before = real_fetch_sub(counter, amount, order);
  if (before == 1 && order == __ATOMIC_RELEASE) __tsan_acquire(counter);
  return before;
}
