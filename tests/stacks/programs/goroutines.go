package main

import "sync"

var sink int

// It needs no stack, so it sets up no frame.
//
//go:noinline
func leaf(n int) (sum int) {
	for i := 0; i < n; i++ {
		sum += i * i
	}
	return sum
}

//go:noinline
func middle() {
	for i := 0; i < 4000; i++ {
		sink += leaf(100000)
	}
}

func work(done *sync.WaitGroup) {
	middle()
	done.Done()
}

func main() {
	var done sync.WaitGroup
	done.Add(1)
	go work(&done)
	done.Wait()
}
