package main

import (
	"context"
	"errors"

	"go.opentelemetry.io/otel/attribute"
	"go.opentelemetry.io/otel/codes"
	"go.opentelemetry.io/otel/trace"

	"github.com/fencepost/fencepost/fencedstore"
	"github.com/fencepost/fencepost/redislease"
)

// spans returns a Trace option, for a lease client and a store alike, that makes
// each call a span in its caller's trace.
func spans(tracer trace.Tracer) func(context.Context, string, string) func(int64, error) {
	return func(ctx context.Context, op, name string) func(int64, error) {
		_, span := tracer.Start(ctx, "fencepost."+op,
			trace.WithSpanKind(trace.SpanKindClient), trace.WithAttributes(attribute.String("fencepost.name", name)))
		return func(token int64, err error) {
			defer span.End()
			span.SetAttributes(attribute.Int64("fencepost.token", token))
			if err != nil && !errors.Is(err, redislease.ErrHeld) { // that is an answer, not a fault
				span.SetStatus(codes.Error, err.Error())
				span.SetAttributes(attribute.String("error.type", errorType(err)))
			}
		}
	}
}

// errorType gives one of a few values, as OpenTelemetry's conventions ask.
func errorType(err error) string {
	switch {
	case errors.Is(err, fencedstore.ErrUnknownOutcome):
		return "unknown_outcome"
	case errors.Is(err, fencedstore.ErrFenced):
		return "fenced"
	case errors.Is(err, redislease.ErrLost):
		return "lost"
	case errors.Is(err, redislease.ErrUnavailable):
		return "unavailable"
	case errors.Is(err, context.DeadlineExceeded):
		return "timeout"
	case errors.Is(err, context.Canceled):
		return "cancelled"
	}
	return "_OTHER"
}
