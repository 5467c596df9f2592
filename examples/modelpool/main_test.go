package main

func Example() {
	main()
	// Output:
	// 12 of 12 prompts were answered
}
