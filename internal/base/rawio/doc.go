// Package rawio reads and writes TCP sockets with less CPU time than package net.
//
// Before each system call, net tells the scheduler that the thread may block. In a process
// that is often idle, that wakes the runtime's monitor thread again and again. But Go's
// sockets never block: they fail with EAGAIN, and the goroutine waits in the poller.
// Leaving that step out saves about a seventh of the CPU time of "rota proxy".
//
// Only the command uses this. The saving needs every socket of the process to do it, and
// a program with long computations needs the monitor thread awake to interrupt them.
package rawio
