package main

func Example() {
	main()
	// Output:
	// ada joins
	//   ada gets orders [0 1 2 3]
	//   ada serves [tea/0 tea/1 tea/2 tea/3]
	// bob joins
	//   ada loses orders [2 3]
	//   ada serves [coffee/0 coffee/1]
	//   bob gets orders [2 3]
	//   bob serves [coffee/2 coffee/3]
	// ada leaves
	//   ada loses orders [0 1]
	//   bob gets orders [0 1]
	//   bob serves [cocoa/0 cocoa/1 cocoa/2 cocoa/3]
	// members: [bob] lag: 0
	//   bob loses orders [0 1 2 3]
}
