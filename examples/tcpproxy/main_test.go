package main

func Example() {
	main()
	// Output:
	// hello 0
	// hello 1
	// hello 2
}
