package main

func Example() {
	main()
	// Output:
	// the users service answers /1
	// the users service answers /2
	// the orders service answers /3
}
