// Uses CUDA through cgo, recovers from a nil pointer, and may then crash: crash [ACTION]
package main

// int start_cuda(void);
// int read_gpu_memory(void);
import "C"

import (
	"fmt"
	"os"
)

func readNil() {
	defer func() { fmt.Println(recover() != nil) }()
	var nothing *int
	fmt.Println(*nothing)
}

func main() {
	fmt.Println(C.start_cuda())
	readNil()
	if len(os.Args) > 1 {
		C.read_gpu_memory()
	}
}
