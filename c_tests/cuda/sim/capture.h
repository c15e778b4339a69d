// Graph captures, and the calls that break them.
#pragma once

#include "state.h"

namespace cusim {

// Marks a call that NVIDIA calls "potentially unsafe" while a graph is being captured.
void unsafe_during_capture();

// Marks a call about all of a context's streams, which no capture mode allows.
void require_no_capture(const Context &context);

// Marks a call that needs a stream to be really running.
void require_not_capturing(const Stream &stream);

// Marks a use of the stream, which is illegal for the legacy one while a blocking stream is capturing.
void require_usable(const Stream &stream);

// Marks a query of, or a host wait for, an event that was last recorded as `operation`.
void require_not_captured(const OperationPtr &operation);

// Checks that `stream` may wait for an event that was last recorded as `operation`, and makes the stream part of
// that operation's capture, if it has one.
void join_capture(Stream &stream, const OperationPtr &operation);

}  // namespace cusim
