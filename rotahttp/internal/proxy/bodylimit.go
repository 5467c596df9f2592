package proxy

import (
	"io"
	"net/http"
	"reflect"
)

// maxBodyWrappers is more than any middleware stacks, and ends a cycle.
const maxBodyWrappers = 16

var limitType = reflect.TypeOf(http.MaxBytesReader(nil, nil, 0)).Elem()

// detachLimits takes the ResponseWriter from each [http.MaxBytesReader] in a body, which
// is then as if it had been given nil.
//
// At its limit, such a reader sets Connection: close in an HTTP/1 response's header, with no lock.
// The proxy reads the body on another goroutine, and may be writing that header for a backend
// that has answered early. Two writes to a map at once end the program. A lock around each read
// is no way out, because a client that pauses its upload would then never get its response.
// beginFinal closes the connection in the reader's place.
//
// net/http has no call for this. If its reader changes, this does nothing, and a test fails.
func detachLimits(body io.ReadCloser) {
	next := reflect.ValueOf(body)
	for range maxBodyWrappers {
		wrapper := reflect.Indirect(next)
		if wrapper.Kind() != reflect.Struct {
			return
		}
		next = reflect.Value{}
		for i := range wrapper.NumField() {
			switch field := wrapper.Field(i); field.Type() {
			case reflect.TypeFor[io.ReadCloser]():
				next = field.Elem()
			case reflect.TypeFor[http.ResponseWriter]():
				if wrapper.Type() == limitType && field.CanAddr() {
					*(*http.ResponseWriter)(field.Addr().UnsafePointer()) = nil
				}
			}
		}
	}
}
