// Contexts, and each thread's stack of them.
#pragma once

#include "state.h"

namespace cusim {

CUdevice checked_device(int ordinal);
Context &live_context(CUcontext handle);
CUcontext handle_of(Context *context);

// The thread's current context. Having none is a violation.
Context &current_context();

// Checks that `owner`, the context of the object called `what`, is current.
void require_current(const Context *owner, const char *what);

// Fails the call if a kernel has faulted in the context.
void require_healthy(const Context &context);

}  // namespace cusim
