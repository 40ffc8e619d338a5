module github.com/fencepost/fencepost/faults

go 1.26.0

replace github.com/fencepost/fencepost => ../

require (
	github.com/anishathalye/porcupine v1.3.1 // indirect
	go.uber.org/goleak v1.3.0 // indirect
	golang.org/x/sys v0.50.0 // indirect
)
