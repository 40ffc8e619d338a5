package fencedstore_test

import (
	"testing"

	"github.com/fencepost/fencepost/internal/servers/servertest"
)

func TestMain(m *testing.M) {
	servertest.Main(m)
}
