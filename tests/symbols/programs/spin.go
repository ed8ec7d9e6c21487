// Spends its time in a function that is inlined into main.hot.
package main

var sink uint64

func mix(x uint64) uint64 {
	return x*x%1000003 + x/7 // LINE:mix
}

//go:noinline
func hot() {
	for i := uint64(0); i < 50000000; i++ {
		sink = mix(sink + i) // LINE:hot
	}
}

func main() { hot() }
