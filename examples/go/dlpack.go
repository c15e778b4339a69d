package main

// #include <mxbridge/dlpack.h>
// #include <mxnet/c_api.h>
// #include <stdlib.h>
//
// extern void endLoan(DLManagedTensorVersioned *tensor); // Our own deleter, below.
import "C"

import (
	"errors"
	"runtime/cgo"
	"unsafe"
)

// inC copies a value to C's heap. C may not keep a Go pointer, nor be given memory that holds one.
func inC[T any](value T) *T {
	place := (*T)(C.calloc(1, C.size_t(unsafe.Sizeof(value))))
	*place = value
	return place
}

// endLoan may be called on a thread that Go has never seen, which cgo then adopts. It gets mxbridge's copy of
// the struct, so it frees only what manager_ctx holds.
//
//export endLoan
func endLoan(tensor *C.DLManagedTensorVersioned) {
	handle := *(*cgo.Handle)(tensor.manager_ctx)
	C.free(tensor.manager_ctx)
	release := handle.Value().(func())
	handle.Delete()
	release()
}

// Lend makes an array over values, which must not be empty or on Go's heap. It calls release once, on any
// goroutine, when the memory is the caller's again, even if it fails. release must not block or panic.
func Lend(values []float32, release func()) (array Array, err error) {
	tensor, length := inC(C.DLManagedTensorVersioned{}), inC(C.int64_t(len(values)))
	// The import is transient, so both may go as soon as it returns.
	defer C.free(unsafe.Pointer(tensor))
	defer C.free(unsafe.Pointer(length))

	tensor.version = C.DLPackVersion{major: C.DLPACK_MAJOR_VERSION, minor: C.DLPACK_MINOR_VERSION}
	// A cgo.Handle is a small integer, which Go would take for a corrupt pointer, so it gets a cell.
	tensor.manager_ctx = unsafe.Pointer(inC(cgo.NewHandle(release)))
	tensor.deleter = (*[0]byte)(C.endLoan)
	tensor.dl_tensor = C.DLTensor{
		data:   unsafe.Pointer(&values[0]),
		device: C.DLDevice{device_type: C.kDLCPU},
		ndim:   1,
		dtype:  C.DLDataType{code: C.kDLFloat, bits: 32, lanes: 1},
		shape:  length,
	}
	const transientHandle = true
	err = call(func() C.int {
		lent := C.DLManagedTensorVersionedHandle(tensor)
		return C.MXNDArrayFromDLPackVersioned(lent, transientHandle, &array.handle)
	})
	if err != nil {
		endLoan(tensor)
	}
	return
}

// Read exports a vector of float32, and shows its memory to use, which must not keep the slice.
func (a Array) Read(use func([]float32)) error {
	var exported C.DLManagedTensorVersionedHandle
	// An export does not wait for queued work.
	if err := call(func() C.int { return C.MXNDArrayWaitToRead(a.handle) }); err != nil {
		return err
	}
	if err := call(func() C.int { return C.MXNDArrayToDLPackVersioned(a.handle, &exported) }); err != nil {
		return err
	}
	// Go cannot call a C function pointer.
	defer C.MXNDArrayCallDLPackVersionedDeleter(exported)

	view := (*C.DLManagedTensorVersioned)(exported).dl_tensor
	isFloat := view.dtype == C.DLDataType{code: C.kDLFloat, bits: 32, lanes: 1}
	if !isFloat || view.device.device_type != C.kDLCPU || view.ndim != 1 || *view.strides != 1 {
		return errors.New("the array is not a contiguous vector of float32 on the host")
	}
	use(unsafe.Slice((*float32)(unsafe.Add(view.data, view.byte_offset)), *view.shape))
	return nil
}
