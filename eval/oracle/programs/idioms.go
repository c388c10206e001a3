// Ways in which Go reaches code: interfaces, reflection, panics, signals, finalizers and the poller.
package main

import (
	"fmt"
	"os"
	"os/signal"
	"os/user"
	"reflect"
	"runtime"
	"syscall"
	"time"
)

type job interface{ Run() error }
type folder string

func (name folder) Run() error    { return os.Mkdir(string(name), 0) }
func (name folder) Remove() error { return syscall.Rmdir(string(name)) }

func survive(pointer *int) (value int) {
	defer func() {
		if recover() != nil {
			value = syscall.Getppid()
		}
	}()
	return *pointer
}

func work() {
	var first job = folder("/nonexistent/a")
	fmt.Println(first.Run(), reflect.ValueOf(first).MethodByName("Remove").Call(nil), survive(nil))

	signals := make(chan os.Signal, 1)
	signal.Notify(signals, syscall.SIGUSR1)
	reader, writer, _ := os.Pipe()
	time.AfterFunc(time.Millisecond, func() {
		syscall.Kill(os.Getpid(), syscall.SIGUSR1)
		writer.WriteString((<-signals).String())
	})
	reader.Read(make([]byte, 99))

	runtime.SetFinalizer(new([64]byte), func(*[64]byte) { syscall.Umask(0o22) })
	runtime.GC()
	fmt.Println(user.Lookup("root"))
	fmt.Println(syscall.Setgid(os.Getgid()))
}

func main() { work() }
