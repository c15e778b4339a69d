#ifndef MXBRIDGE_COMPAT_OPTIMIZERS_H_
#define MXBRIDGE_COMPAT_OPTIMIZERS_H_

#include "compat.h"

/* adam_update, which in 1.x adds the weight decay before it clips the gradient, and not after. */
int old_adam(const Invocation *call);

/* _sparse_adagrad_update, which in 1.x adds epsilon under the root, and not to it. */
int old_adagrad(const Invocation *call);

#endif
