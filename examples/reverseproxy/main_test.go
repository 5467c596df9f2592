package main

func Example() {
	main()
	// Output:
	// served by a
	// served by b
	// served by a
	// served by c
}
