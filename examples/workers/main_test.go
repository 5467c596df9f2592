package main

func Example() {
	main()
	// Output:
	// worker 0 did 404 tasks and audited 4
	// worker 1 did 404 tasks and audited 4
	// worker 2 did 404 tasks and audited 4
}
