package testserver

import (
	"strconv"
	"testing"
)

// Redis starts Redis with more options, if any. By default it saves nothing.
func Redis(t testing.TB, options ...string) *Server {
	program := find(t, "redis-server", "redis-server")
	s := newServer(t)
	s.command = append([]string{program, "--bind", "127.0.0.1", "--port", strconv.Itoa(s.Port), "--save", ""}, options...)
	s.ready = s.answers("PING\r\nQUIT\r\n", "+PONG")
	s.Start()
	return s
}

// DurableRedis starts a Redis that syncs each write before it answers.
func DurableRedis(t testing.TB) *Server {
	return Redis(t, "--appendonly", "yes", "--appendfsync", "always")
}
