version: "2"

linters:
  default: standard
  enable: [copyloopvar, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/flightsrv/flightsrv]
