package main

func Example() {
	main()
	// Output:
	// client span with status 503
	// client span with status 200
	// server span with status 200
}
