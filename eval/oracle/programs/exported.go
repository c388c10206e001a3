// The entry of idioms.go for a build as a C library.
package main

import "C"

//export idioms
func idioms() C.int {
	work()
	return 0
}
