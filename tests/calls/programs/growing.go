// Goroutines whose stacks move in the middle of a call, and which change threads while they sleep.
package main

import (
	"fmt"
	"sync"
	"time"
)

//go:noinline
func descend(left int) int {
	var filler [256]int
	filler[left] = 1
	if left == 0 {
		time.Sleep(20 * time.Millisecond)
		return 0
	}
	return descend(left-1) + filler[left]
}

func main() {
	var group sync.WaitGroup
	for i := 0; i < 20; i++ {
		group.Add(1)
		go func() {
			descend(29)
			group.Done()
		}()
	}
	group.Wait()
	fmt.Println("done")
}
