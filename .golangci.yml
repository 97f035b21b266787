version: "2"

linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      # Imports run one way. docs/architecture.md has the picture.
      rules:
        protocol:
          files: ["**/protocol/*.go", "!$test"]
          list-mode: strict
          allow: [$gostd]
        epoch:
          files: ["**/internal/epoch/*.go", "!$test"]
          list-mode: strict
          allow: [cmp, crypto/sha256, encoding/binary, fmt, iter, math, math/bits, slices, sort, github.com/flightsrv/flightsrv/protocol]
        shapes:
          files: ["**/schema/*.go", "**/shapeinfer/*.go", "**/internal/vector/*.go", "!$test"]
          deny:
            - { pkg: os, desc: shapes know nothing of files }
            - { pkg: github.com/flightsrv/flightsrv/cache, desc: shapes know nothing of files }
            - { pkg: github.com/flightsrv/flightsrv/internal/part, desc: shapes know nothing of files }
        storing:
          files: ["**/cache/**/*.go", "**/cache/*.go", "**/convert/**/*.go", "**/convert/*.go", "!$test"]
          deny:
            - { pkg: google.golang.org/grpc, desc: storing knows nothing of Flight }
            - { pkg: github.com/flightsrv/flightsrv/internal/epoch, desc: storing knows nothing of epochs }
            - { pkg: github.com/flightsrv/flightsrv/internal/loader, desc: storing knows nothing of epochs }
        internal:
          files: ["**/internal/loader/*.go", "**/internal/gather/*.go", "**/internal/part/*.go", "**/internal/job/*.go", "!$test"]
          deny:
            - { pkg: google.golang.org/grpc, desc: only flight/ speaks gRPC }
            - { pkg: github.com/flightsrv/flightsrv/convert, desc: serving does not convert }
        client:
          files: ["**/client/*.go", "**/internal/files/*.go", "**/internal/meter/*.go", "**/internal/suggest/*.go", "!$test"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/cache, desc: the client links nothing of the server }
            - { pkg: github.com/flightsrv/flightsrv/convert, desc: the client links nothing of the server }
            - { pkg: github.com/flightsrv/flightsrv/flight, desc: the client links nothing of the server }
        edges:
          files: ["**/flight/*.go", "**/cmd/**/*.go", "!$test"]
          deny:
            - { pkg: github.com/apache/arrow-go/v18/parquet, desc: go through the loader or convert }
            - { pkg: github.com/flightsrv/flightsrv/internal/part, desc: go through the loader or convert }
            - { pkg: github.com/flightsrv/flightsrv/internal/epoch, desc: go through the loader }

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/flightsrv/flightsrv]
