package main

import (
	"errors"
	"slices"
	"testing"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	sdk "go.opentelemetry.io/otel/sdk/trace"
	"go.opentelemetry.io/otel/sdk/trace/tracetest"

	"github.com/fencepost/fencepost/redislease"
	"github.com/fencepost/fencepost/redislease/leasetest"
)

func Example() {
	main()
	// Output:
	// POST /threads/42, under nothing
	// fencepost.acquire, under POST /threads/42 fencepost.name=thread/42 fencepost.token=1
	// fencepost.fence, under POST /threads/42 fencepost.name=thread/42 fencepost.token=1
	// fencepost.save, under POST /threads/42 fencepost.name=thread/42 fencepost.token=1
	// fencepost.release, under POST /threads/42 fencepost.name=thread/42 fencepost.token=1
}

func TestALossIsAnErrorAndAHeldNameIsNot(t *testing.T) {
	recorder := tracetest.NewSpanRecorder()
	tracer := sdk.NewTracerProvider(sdk.WithSpanProcessor(recorder)).Tracer("test")
	env := leasetest.New(t, func(o *redislease.Options) { o.Trace = spans(tracer) })

	if _, err := env.Client.TryAcquire(t.Context(), "job"); err != nil {
		t.Fatal(err)
	}
	if _, err := env.Client.TryAcquire(t.Context(), "job"); !errors.Is(err, redislease.ErrHeld) {
		t.Fatal(err)
	}
	env.Expire("job") // which releases it

	var got []codes.Code
	for _, span := range recorder.Ended() {
		got = append(got, span.Status().Code)
		if typed := slices.Contains(span.Attributes(), attribute.String("error.type", "lost")); typed != (span.Status().Code == codes.Error) {
			t.Errorf("a span with %v has %v", span.Status(), span.Attributes())
		}
	}
	if want := []codes.Code{codes.Unset, codes.Unset, codes.Error}; !slices.Equal(got, want) {
		t.Errorf("the spans ended with %v, want %v", got, want)
	}
}
