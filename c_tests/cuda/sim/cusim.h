/* Controls of the simulated CUDA driver, a libcuda.so.1 for tests.
 *
 * The simulator is as hostile as NVIDIA's rules allow. Stream work runs only when a wait forces it, or after
 * repeated queries, and unordered work runs newest first. The host cannot touch device memory, fresh memory
 * holds 0xCD, a stream handle needs all 64 bits and is reused once destroyed, and cuMemAllocAsync gives
 * memory with no context. Whatever would invalidate a graph capture breaks a rule.
 * A broken rule is a "violation": it is printed, and the process aborts.
 *
 * Every argument here is an integer, a double or a string, for the sake of ctypes. */
#ifndef CUSIM_H_
#define CUSIM_H_

#include <cuda.h>
#include <stdint.h>

#ifdef __cplusplus
extern "C" {
#endif

/* Changes a setting. At load, each is read from the environment: "devices" from CUSIM_DEVICES, and so on.
 *
 *   devices      2        how many GPUs there are; set it before cuInit
 *   version      12050    what cuDriverGetVersion reports; newer PTX and functions are refused
 *   memory       1 << 30  bytes of each device, and of pinned memory
 *   peer_access  1        whether one GPU can map another's memory
 *   queries      3        which query of unfinished work lets it finish; 0 for none
 *   far_ahead    0        the host runs far ahead: that takes ten times the queries, with no work queued between
 *   abort        1        whether a violation aborts; otherwise it is counted and the call fails
 *   capturing    0        some other thread is capturing a graph in global mode
 *   shut_down    0        the process is exiting: every call returns CUDA_ERROR_DEINITIALIZED */
void cusimSet(const char *setting, int64_t value);
int64_t cusimGet(const char *setting);

/* Reads a counter that covers all threads. `what` is a driver function without its _v2 suffix, or:
 *
 *   calls, host_waits, creations   totals; the last counts memory, streams, events, modules and contexts
 *   violations, races              races are conflicting accesses with no order, and are violations too
 *   injected, dropped_waits        how often cusimFailCall and cusimDropWait have struck
 *   queued                         stream operations that have not run
 *   kernels                        how many the simulator was built with
 *   live_memory, live_streams, live_events, live_modules, live_contexts   objects that exist now */
int64_t cusimCount(const char *what);

/* The same for the calling thread's calls alone. "queued" and the "live_" counts belong to no thread. */
int64_t cusimThreadCount(const char *what);

/* While `on`, the calling thread plays another library: its calls are not counted, failed or dropped. */
void cusimActAsPeer(int on);

/* Makes the `nth` call from now (1 is the next, 0 disarms) of `function`, or of any function if that is NULL,
 * return `code` and do nothing. With code 0 that takes a wait out, or makes a query lie. A call that releases
 * something still releases it, as the caller could do no more. */
void cusimFailCall(const char *function, int64_t nth, int code);

/* Makes the `nth` cuStreamWaitEvent from now do nothing; 0 disarms, and -1 drops them all. */
void cusimDropWait(int64_t nth);

/* Test kernels, queued on a stream of the current context. They work on `count` floats. */
CUresult cusimFill(CUstream stream, CUdeviceptr data, size_t count, double value);
CUresult cusimAdd(CUstream stream, CUdeviceptr data, size_t count, double value);
CUresult cusimScale(CUstream stream, CUdeviceptr data, size_t count, double factor);
CUresult cusimAddFrom(CUstream stream, CUdeviceptr data, size_t count, CUdeviceptr terms);

/* Queues work that cannot finish for `milliseconds` from now. */
CUresult cusimStall(CUstream stream, int64_t milliseconds);

/* Queues a kernel that faults. Once it has run, work and waits in its context fail until cusimClearFaults. */
CUresult cusimFault(CUstream stream);
void cusimClearFaults(void);

#ifdef __cplusplus
}
#endif

#endif
