package main

func Example() {
	main()
	// Output:
	// api got /api/users
	// images got /cat.png
	// 404 page not found
}
