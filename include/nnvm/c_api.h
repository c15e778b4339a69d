/* SPDX-License-Identifier: Apache-2.0 */

/* MXNet's clients include this header for NNGetOpHandle, which mxbridge declares with its other functions. */

#ifndef NNVM_C_API_H_
#define NNVM_C_API_H_

#include <mxnet/c_api.h>

#define NNVM_DLL

typedef unsigned int nn_uint;

#endif /* NNVM_C_API_H_ */
