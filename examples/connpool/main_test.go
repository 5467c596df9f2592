package main

func Example() {
	main()
	// Output:
	// one from up <nil>
	// two from up <nil>
	// three from up <nil>
}
