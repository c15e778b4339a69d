package main

// #cgo pkg-config: mxbridge
// #include <mxnet/c_api.h>
// #include <stdlib.h>
import "C"

import (
	"runtime"
	"unsafe"
)

// Error is a failed call. Kind is an MXErrorKind.
type Error struct {
	Kind    int
	Message string
}

func (e *Error) Error() string { return e.Message }

// call runs C calls that return a status. The last error, and each list that a call returns, belongs to an OS
// thread, and a goroutine may move to another between two C calls. So it is held on its thread meanwhile.
func call(calls func() C.int) error {
	runtime.LockOSThread()
	defer runtime.UnlockOSThread()
	if calls() == 0 {
		return nil
	}
	return &Error{int(C.MXGetLastErrorKind()), C.GoString(C.MXGetLastError())}
}

// LiveHandles waits for all queued work, and counts the handles and exports that remain.
func LiveHandles() (uint64, error) {
	var count C.uint64_t
	err := call(func() C.int { return C.MXNDArrayWaitAll() | C.MXGetLiveHandleCount(&count) })
	return uint64(count), err
}

// Array holds a handle. That is a number which no address equals, so Go's collector leaves it alone.
type Array struct{ handle C.NDArrayHandle }

// Free never waits. The memory lives on for queued work and exports.
func (a Array) Free() { C.MXNDArrayFree(a.handle) }

// WithScalar runs an operator such as "_mul_scalar".
func (a Array) WithScalar(operator, scalar string) (result Array, err error) {
	name, key, value := C.CString(operator), C.CString("scalar"), C.CString(scalar)
	for _, text := range []*C.char{name, key, value} {
		defer C.free(unsafe.Pointer(text))
	}
	err = call(func() C.int {
		var op C.OpHandle
		var count C.int
		var outputs *C.NDArrayHandle
		if C.NNGetOpHandle(name, &op) != 0 {
			return -1
		}
		creator := C.AtomicSymbolCreator(op)
		if C.MXImperativeInvoke(creator, 1, &a.handle, &count, &outputs, 1, &key, &value, nil) != 0 {
			return -1
		}
		// The list is this thread's, so it is read before the goroutine may move.
		result.handle = *outputs
		return 0
	})
	return
}

// KVStore is safe for concurrent use.
type KVStore struct{ handle C.KVStoreHandle }

func NewKVStore() (store KVStore, err error) {
	kind := C.CString("local")
	defer C.free(unsafe.Pointer(kind))
	err = call(func() C.int { return C.MXKVStoreCreate(kind, &store.handle) })
	return
}

func (s KVStore) Free() { C.MXKVStoreFree(s.handle) }

func (s KVStore) Init(key int32, value Array) error {
	return call(func() C.int { return C.MXKVStoreInit(s.handle, 1, (*C.int)(&key), &value.handle) })
}

// Push stores the sum of the values.
func (s KVStore) Push(key int32, first Array, rest ...Array) error {
	keys, handles := []C.int{C.int(key)}, []C.NDArrayHandle{first.handle}
	for _, value := range rest {
		keys, handles = append(keys, C.int(key)), append(handles, value.handle)
	}
	count := C.uint32_t(len(keys))
	return call(func() C.int { return C.MXKVStorePush(s.handle, count, &keys[0], &handles[0], 0) })
}

func (s KVStore) Pull(key int32, output Array) error {
	return call(func() C.int { return C.MXKVStorePull(s.handle, 1, (*C.int)(&key), &output.handle, 0) })
}
