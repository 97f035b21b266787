package main

import (
	"os"
	"testing"
)

func TestThePythonModuleIsCurrent(t *testing.T) {
	saved, err := os.ReadFile("../../../../python/flightsrv/_convert/reading_options.py")
	if err != nil || string(saved) != module() {
		t.Errorf("the Python keywords are out of date (%v); run go generate ./...", err)
	}
}
