// SPDX-License-Identifier: Apache-2.0

// mxbridge for C++17: owners and exceptions over <mxnet/c_api.h>, whose comments hold for these calls too.
//
// Every owner is move-only. What has no method here is one step away: `check(MXFoo(array.get()))`.

#ifndef MXBRIDGE_MXBRIDGE_HPP_
#define MXBRIDGE_MXBRIDGE_HPP_

#include <mxbridge/cpp/array.hpp>
#include <mxbridge/cpp/cuda.hpp>
#include <mxbridge/cpp/engine.hpp>
#include <mxbridge/cpp/error.hpp>
#include <mxbridge/cpp/kvstore.hpp>
#include <mxbridge/cpp/operator.hpp>

#endif
