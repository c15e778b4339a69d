// mxbridge from Go, through cgo.
//
//	PKG_CONFIG_PATH=$PREFIX/lib/pkgconfig LD_LIBRARY_PATH=$PREFIX/lib go run .
package main

import (
	"fmt"
	"log"
	"runtime"
	"strings"
	"sync"
	"syscall"
	"unsafe"
)

// Large enough that operators are queued, so that a deleter can fall to one of mxbridge's threads.
const length = 1 << 20

func must(err error) {
	if err != nil {
		log.Fatal(err)
	}
}

// filled lends a mapping of ours. The channel gets the id of the thread on which it came back.
func filled(value float32) (Array, <-chan int) {
	const access, kind = syscall.PROT_READ | syscall.PROT_WRITE, syscall.MAP_ANON | syscall.MAP_PRIVATE
	mapping, err := syscall.Mmap(-1, 0, 4*length, access, kind)
	must(err)
	values := unsafe.Slice((*float32)(unsafe.Pointer(&mapping[0])), length)
	for i := range values {
		values[i] = value
	}
	released := make(chan int, 1) // With room, so that the deleter never blocks.
	array, err := Lend(values, func() {
		must(syscall.Munmap(mapping))
		released <- syscall.Gettid()
	})
	must(err)
	return array, released
}

func exchange() {
	lent, released := filled(10)
	doubled, err := lent.WithScalar("_mul_scalar", "2")
	must(err)
	defer doubled.Free()

	runtime.LockOSThread() // Only to tell the two threads apart.
	lent.Free()
	thread := "another"
	if <-released == syscall.Gettid() {
		thread = "this"
	}
	runtime.UnlockOSThread()
	fmt.Println("the deleter ran on", thread, "thread")

	store, err := NewKVStore()
	must(err)
	defer store.Free()
	result, _ := filled(2)
	defer result.Free()
	must(store.Init(7, doubled))
	must(store.Push(7, doubled, doubled, result))
	must(store.Pull(7, result))
	must(result.Read(func(values []float32) {
		fmt.Println("pulled", len(values), "values, from", values[0], "to", values[length-1])
	}))

	fmt.Println("error:", store.Pull(8, result))
	failAtOnce(store, result)
}

// failAtOnce shows that each of many goroutines gets its own message.
func failAtOnce(store KVStore, output Array) {
	var group sync.WaitGroup
	for key := int32(100); key < 164; key++ {
		group.Add(1)
		go func(key int32) {
			defer group.Done()
			for i := 0; i < 500; i++ {
				if err := store.Pull(key, output); !strings.Contains(err.Error(), fmt.Sprint(key)) {
					log.Fatalf("key %d got another goroutine's error: %v", key, err)
				}
			}
		}(key)
	}
	group.Wait()
}

func main() {
	exchange()
	live, err := LiveHandles()
	must(err)
	fmt.Println("live handles:", live)
}
