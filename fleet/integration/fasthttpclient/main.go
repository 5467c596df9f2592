// Requests spread over several servers, with one fasthttp client for each.
//
//	go run . PATH ADDRESS...
package main

import (
	"context"
	"errors"
	"fmt"
	"io"
	"log"
	"net"
	"os"
	"syscall"
	"time"

	"github.com/valyala/fasthttp"

	"github.com/rota/rota"
	"github.com/rota/rota/upstream"
)

// attemptTimeout is needed because fasthttp takes no context.
const attemptTimeout = 2 * time.Second

func main() {
	if len(os.Args) < 3 {
		log.Fatal("usage: fasthttpclient PATH ADDRESS...")
	}
	if err := run(context.Background(), os.Args[1], os.Args[2:], os.Stdout); err != nil {
		log.Fatal(err)
	}
}

func run(ctx context.Context, path string, addresses []string, out io.Writer) error {
	var members []upstream.Member[*fasthttp.HostClient]
	for _, address := range addresses {
		// One attempt only: fasthttp's own retries would go to the same server. Idle connections
		// close before most servers close them, since a write that meets a closed one cannot be repeated.
		client := &fasthttp.HostClient{Addr: address, MaxIdemponentCallAttempts: 1, MaxIdleConnDuration: 2 * time.Second}
		defer client.CloseIdleConnections()
		members = append(members, upstream.Member[*fasthttp.HostClient]{ID: address, Value: client})
	}
	group, err := upstream.New(members, upstream.Config[*fasthttp.HostClient]{})
	if err != nil {
		return err
	}
	defer group.Close()

	var response fasthttp.Response
	for range 4 {
		if err := send(ctx, group, fasthttp.MethodGet, path, nil, &response); err != nil {
			return err
		}
		fmt.Fprintf(out, "%d %s\n", response.StatusCode(), response.Body())
	}
	return nil
}

// send fills response. The attempts share it, so it uses Hold, which never runs two at once.
func send(ctx context.Context, group *upstream.Group[*fasthttp.HostClient], method, path string, body []byte, response *fasthttp.Response) error {
	request := fasthttp.AcquireRequest()
	defer fasthttp.ReleaseRequest(request)
	request.Header.SetMethod(method)
	request.SetBody(body)
	lease, err := group.Hold(ctx, rota.NoKey, func(ctx context.Context, client *fasthttp.HostClient) (upstream.Outcome, error) {
		attempt, cancel := context.WithTimeout(ctx, attemptTimeout)
		defer cancel()
		deadline, _ := attempt.Deadline()
		request.SetRequestURI("http://" + client.Addr + path)
		reads := request.Header.IsGet() || request.Header.IsHead()
		sendErr := client.DoDeadline(request, response, deadline)
		if wasClosed(sendErr) { // perhaps while it was idle, and then so are the others
			if client.CloseIdleConnections(); reads {
				sendErr = client.DoDeadline(request, response, deadline)
			}
		}
		outcome, err := judge(response, sendErr)
		refused := sendErr == nil && response.StatusCode() == fasthttp.StatusServiceUnavailable
		if outcome == upstream.Failure && !reads && !refused {
			// Even a PUT or DELETE is not sent again: the first copy could run late, and undo a later write.
			err = upstream.Final(err)
		}
		return outcome, err
	})
	if err == nil {
		lease.Done(upstream.Success)
	}
	return err
}

func wasClosed(err error) bool {
	return errors.Is(err, fasthttp.ErrConnectionClosed) || errors.Is(err, syscall.ECONNRESET) || errors.Is(err, syscall.EPIPE)
}

func judge(response *fasthttp.Response, err error) (upstream.Outcome, error) {
	var network *net.OpError
	switch status := response.StatusCode(); {
	case errors.Is(err, fasthttp.ErrDialTimeout), errors.As(err, &network) && network.Op == "dial":
		return upstream.Unreachable, err
	case errors.Is(err, fasthttp.ErrNoFreeConns):
		return upstream.Busy, err
	case err != nil:
		return upstream.Failure, err
	case status == fasthttp.StatusTooManyRequests:
		return upstream.Busy, fmt.Errorf("status %d", status)
	case status >= fasthttp.StatusBadGateway && status <= fasthttp.StatusGatewayTimeout:
		return upstream.Failure, fmt.Errorf("status %d", status)
	default:
		return upstream.Success, nil
	}
}
