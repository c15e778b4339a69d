// Stream work: what it is ordered after, when it runs, and whether it races.
#pragma once

#include "state.h"

namespace cusim {

// The stream behind a handle. The default streams are those of the current context.
Stream &find_stream(CUstream handle);

// The same for a call that queues work, which needs the stream's context current and healthy.
Stream &work_stream(CUstream handle);

// Appends an operation, which also waits for `event` if that is not null. Nothing runs yet. On a
// capturing stream it is only recorded.
OperationPtr enqueue(Stream &stream, const char *name, std::vector<Access> accesses = {},
                     std::function<void()> body = nullptr, const OperationPtr &event = nullptr);

// An operation that is ordered after all the work in a context, and that no stream waits for.
OperationPtr join_all_streams(Context &context);

// Whether `later` cannot run before `earlier`.
bool is_ordered(const Operation &earlier, const Operation &later);

// Runs an operation and what it is ordered after, and nothing else. Lets go of the lock during a stall.
void force(OperationPtr operation);

// Runs all of a context's work, newest first.
void finish(Context &context);

// Answers a query: fails the call with CUDA_ERROR_NOT_READY until it has been asked often enough.
void query(const OperationPtr &operation);

}  // namespace cusim
