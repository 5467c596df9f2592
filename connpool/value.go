package connpool

import (
	"fmt"
	"net"
	"net/url"
	"reflect"
)

// sameValue reports whether two of a member's values lead to the same server. It does not
// follow pointers as reflect.DeepEqual does, because other goroutines may write behind them.
// Addresses are the exception, since discovery makes them anew for each list.
func sameValue[T any](a, b *T) bool {
	if sameShallow(reflect.ValueOf(a).Elem(), reflect.ValueOf(b).Elem()) {
		return true
	}
	return isAddress(*a) && isAddress(*b) && fmt.Sprint(*a) == fmt.Sprint(*b)
}

func isAddress(value any) bool {
	switch value.(type) {
	case *url.URL, net.Addr:
		return true
	default:
		return false
	}
}

// pointsToAddress reports whether sameShallow follows a pointer of this type. It goes by the
// type, because a value in an unexported field cannot be given to isAddress.
func pointsToAddress(t reflect.Type) bool {
	switch t.Elem() {
	case reflect.TypeFor[url.URL](), reflect.TypeFor[url.Userinfo](), reflect.TypeFor[net.TCPAddr](),
		reflect.TypeFor[net.UDPAddr](), reflect.TypeFor[net.UnixAddr](), reflect.TypeFor[net.IPAddr]():
		return true
	default:
		return false
	}
}

// sameShallow is == for any two values of one type, also where == would panic. It compares
// the standard library's addresses by their contents.
func sameShallow(a, b reflect.Value) bool {
	switch a.Kind() {
	case reflect.Struct:
		for i := range a.NumField() {
			if !sameShallow(a.Field(i), b.Field(i)) {
				return false
			}
		}
		return true
	case reflect.Slice, reflect.Array:
		same := a.Len() == b.Len()
		for i := 0; same && i < a.Len(); i++ {
			same = sameShallow(a.Index(i), b.Index(i))
		}
		return same
	case reflect.Interface:
		if a.IsNil() || b.IsNil() {
			return a.IsNil() == b.IsNil()
		}
		return a.Elem().Type() == b.Elem().Type() && sameShallow(a.Elem(), b.Elem())
	case reflect.Pointer:
		return a.Equal(b) || !a.IsNil() && !b.IsNil() && pointsToAddress(a.Type()) && sameShallow(a.Elem(), b.Elem())
	case reflect.Func, reflect.Map:
		return a.Pointer() == b.Pointer()
	default:
		return a.Equal(b)
	}
}
