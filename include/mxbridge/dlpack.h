/* SPDX-License-Identifier: Apache-2.0 */

/*
 * DLPack's declarations, for a program that has no header of its own for them.
 *
 * Every copy of DLPack's header has the same include guard, so the first that is included hides the rest. This one
 * therefore yields to the official header and to PyTorch's, and otherwise declares all of DLPack 1.3 with its types.
 */

#if !defined(DLPACK_DLPACK_H_) && !defined(MXBRIDGE_NO_INCLUDES) && defined(__has_include)
/* Beside mshadow lies MXNet's copy, which is too old. */
#if __has_include(<dlpack/dlpack.h>) && !__has_include(<mshadow/tensor.h>)
#include <dlpack/dlpack.h>
/* PyTorch's header is an error in a build for its stable ABI. */
#elif __has_include(<ATen/dlpack.h>) && !defined(TORCH_STABLE_ONLY) && !defined(TORCH_TARGET_VERSION)
#include <ATen/dlpack.h>
#endif
#endif

#ifndef DLPACK_DLPACK_H_
#define DLPACK_DLPACK_H_

/* Define this for a parser that knows the standard integer types and cannot read system headers, as cffi. */
#ifndef MXBRIDGE_NO_INCLUDES
#include <stdbool.h>
#include <stddef.h>
#include <stdint.h>
#endif

#define DLPACK_DLL

/* mxbridge takes the memory of the CPU and of CUDA. */
#ifdef __cplusplus
#define DLPACK_EXTERN_C extern "C"
typedef enum DLDeviceType : int32_t {
#else
#define DLPACK_EXTERN_C
typedef enum DLDeviceType {
#endif
  kDLCPU = 1,
  kDLCUDA = 2,
  kDLCUDAHost = 3,
  kDLOpenCL = 4,
  kDLVulkan = 7,
  kDLMetal = 8,
  kDLVPI = 9,
  kDLROCM = 10,
  kDLROCMHost = 11,
  kDLExtDev = 12,
  kDLCUDAManaged = 13,
  kDLOneAPI = 14,
  kDLWebGPU = 15,
  kDLHexagon = 16,
  kDLMAIA = 17,
  kDLTrn = 18,
} DLDeviceType;

typedef enum DLDataTypeCode {
  kDLInt = 0,
  kDLUInt = 1,
  kDLFloat = 2,
  kDLOpaqueHandle = 3,
  kDLBfloat = 4,
  kDLComplex = 5,
  kDLBool = 6,
  kDLFloat8_e3m4 = 7,
  kDLFloat8_e4m3 = 8,
  kDLFloat8_e4m3b11fnuz = 9,
  kDLFloat8_e4m3fn = 10,
  kDLFloat8_e4m3fnuz = 11,
  kDLFloat8_e5m2 = 12,
  kDLFloat8_e5m2fnuz = 13,
  kDLFloat8_e8m0fnu = 14,
  kDLFloat6_e2m3fn = 15,
  kDLFloat6_e3m2fn = 16,
  kDLFloat4_e2m1fn = 17,
} DLDataTypeCode;

typedef struct DLDevice {
  DLDeviceType device_type;
  int32_t device_id;
} DLDevice;

typedef struct DLDataType {
  /* A DLDataTypeCode. */
  uint8_t code;
  uint8_t bits;
  uint16_t lanes;
} DLDataType;

/* Describes memory without owning it. */
typedef struct DLTensor {
  /* The first element is `byte_offset` bytes after this. */
  void *data;
  struct DLDevice device;
  int32_t ndim;
  struct DLDataType dtype;
  int64_t *shape;
  /* In elements. mxbridge takes NULL as row-major with no gaps, though DLPack allowed that only before 1.2. */
  int64_t *strides;
  uint64_t byte_offset;
} DLTensor;

/* A tensor whose memory its producer owns. The consumer calls `deleter`, if there is one, exactly once. */
typedef struct DLManagedTensor {
  struct DLTensor dl_tensor;
  /* The producer's own state. */
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensor *tensor);
} DLManagedTensor;

#elif !defined(DLPACK_MAJOR_VERSION) && DLPACK_VERSION < 80
#error \
    "A dlpack.h older than 0.8, such as MXNet's, was included first. Keep it and mxbridge/dlpack.h in separate files."
#endif

/* The rest came with DLPack 1.0 and later. It also completes the 0.8 header that older PyTorch releases have. */
#ifndef DLPACK_MAJOR_VERSION
#define DLPACK_MAJOR_VERSION 1
#define DLPACK_MINOR_VERSION 3

/* The consumer must not write to the memory. */
#define DLPACK_FLAG_BITMASK_READ_ONLY 1
/* The producer made a copy, which the consumer alone owns. */
#define DLPACK_FLAG_BITMASK_IS_COPIED 2
/* Elements of less than a byte take a byte each, and are not packed. */
#define DLPACK_FLAG_BITMASK_IS_SUBBYTE_TYPE_PADDED 4

typedef struct DLPackVersion {
  uint32_t major;
  uint32_t minor;
} DLPackVersion;

/* As DLManagedTensor, with a version and flags. */
typedef struct DLManagedTensorVersioned {
  /* Under another major version, only `manager_ctx` and `deleter` are where they are here. */
  struct DLPackVersion version;
  void *manager_ctx;
  void (*deleter)(struct DLManagedTensorVersioned *tensor);
  /* The DLPACK_FLAG_BITMASK_ values. */
  uint64_t flags;
  DLTensor dl_tensor;
} DLManagedTensorVersioned;

/* The table that a Python array class offers as `__dlpack_c_exchange_api__`, and its functions. */
typedef int (*DLPackManagedTensorAllocator)(DLTensor *prototype, DLManagedTensorVersioned **out, void *error_ctx,
                                            void (*SetError)(void *error_ctx, const char *kind, const char *message));
typedef int (*DLPackManagedTensorFromPyObjectNoSync)(void *py_object, DLManagedTensorVersioned **out);
typedef int (*DLPackManagedTensorToPyObjectNoSync)(DLManagedTensorVersioned *tensor, void **out_py_object);
typedef int (*DLPackDLTensorFromPyObjectNoSync)(void *py_object, DLTensor *out);
typedef int (*DLPackCurrentWorkStream)(DLDeviceType device_type, int32_t device_id, void **out_current_stream);

typedef struct DLPackExchangeAPIHeader {
  DLPackVersion version;
  /* The producer's table for an older version, or NULL. */
  struct DLPackExchangeAPIHeader *prev_api;
} DLPackExchangeAPIHeader;

typedef struct DLPackExchangeAPI {
  DLPackExchangeAPIHeader header;
  DLPackManagedTensorAllocator managed_tensor_allocator;
  DLPackManagedTensorFromPyObjectNoSync managed_tensor_from_py_object_no_sync;
  DLPackManagedTensorToPyObjectNoSync managed_tensor_to_py_object_no_sync;
  DLPackDLTensorFromPyObjectNoSync dltensor_from_py_object_no_sync;
  DLPackCurrentWorkStream current_work_stream;
} DLPackExchangeAPI;

#endif
