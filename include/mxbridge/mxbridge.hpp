// SPDX-License-Identifier: Apache-2.0

// mxbridge for C++17: RAII types and exceptions over <mxnet/c_api.h>, whose comments apply to these calls too.
//
// Every type that owns a handle is move-only. Call a C function that has no method as `check(MXFoo(array.get()))`.

#ifndef MXBRIDGE_MXBRIDGE_HPP_
#define MXBRIDGE_MXBRIDGE_HPP_

#include <mxbridge/cpp/array.hpp>
#include <mxbridge/cpp/cuda.hpp>
#include <mxbridge/cpp/debug.hpp>
#include <mxbridge/cpp/engine.hpp>
#include <mxbridge/cpp/error.hpp>
#include <mxbridge/cpp/kvstore.hpp>
#include <mxbridge/cpp/model.hpp>
#include <mxbridge/cpp/operator.hpp>
#include <mxbridge/cpp/table.hpp>

#endif
