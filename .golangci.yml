version: "2"

linters:
  default: standard
  enable: [copyloopvar, depguard, errorlint, gocritic, misspell, nolintlint, revive, unconvert, unparam, usetesting]
  exclusions:
    presets: [std-error-handling]
  settings:
    depguard:
      # Imports run one way. Each rule names a package, and the folders that may import it.
      # docs/architecture.md has the picture.
      rules:
        client:
          files: [$all, "!$test", "!${base-path}/cmd/**", "!${base-path}/bench/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/client, desc: the server does not use its client }
        flight:
          files: [$all, "!$test", "!${base-path}/cmd/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/flight, desc: only the command starts a server }
        server:
          files: [$all, "!$test", "!${base-path}/cmd/**", "!${base-path}/flight/**", "!${base-path}/internal/server/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/internal/server, desc: only the server has these }
        stream:
          files: [$all, "!$test", "!${base-path}/flight/**", "!${base-path}/internal/server/**", "!${base-path}/internal/stream/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/internal/stream, desc: streams come after plans }
        plan:
          files: [$all, "!$test", "!${base-path}/flight/**", "!${base-path}/internal/stream/**", "!${base-path}/internal/plan/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/internal/plan, desc: plans come after the cache }
        convert:
          files: [$all, "!$test", "!${base-path}/cmd/**", "!${base-path}/flight/**", "!${base-path}/convert/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/convert, desc: serving does not convert }
        cache:
          files: [$all, "!$test", "!${base-path}/cmd/**", "!${base-path}/flight/**", "!${base-path}/convert/**", "!${base-path}/cache/**", "!${base-path}/internal/server/**", "!${base-path}/internal/stream/**", "!${base-path}/internal/plan/**", "!${base-path}/bench/scalemodel/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/cache, desc: this package lies below the cache }
        source:
          files: [$all, "!$test", "!${base-path}/cmd/**", "!${base-path}/client/**", "!${base-path}/convert/**", "!${base-path}/internal/server/**", "!${base-path}/internal/source/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/internal/source, desc: only conversion looks at sources }
        part:
          files: [$all, "!$test", "!${base-path}/cache/**", "!${base-path}/convert/**", "!${base-path}/internal/stream/**", "!${base-path}/internal/plan/**", "!${base-path}/internal/part/**", "!${base-path}/internal/column/columntest/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/internal/part, desc: go through convert or stream }
        schemes:
          files: [$all, "!$test", "!${base-path}/cmd/**", "!${base-path}/cache/**", "!${base-path}/convert/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/internal/storage/schemes, desc: take the registry from the cache }
        clouds:
          files: [$all, "!$test", "!${base-path}/internal/storage/schemes/**", "!${base-path}/internal/storage/{s3,gcs,azure,buckettest}/**"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/internal/storage/s3, desc: use the storage interface }
            - { pkg: github.com/flightsrv/flightsrv/internal/storage/gcs, desc: use the storage interface }
            - { pkg: github.com/flightsrv/flightsrv/internal/storage/azure, desc: use the storage interface }
            - { pkg: github.com/aws, desc: use the storage interface }
            - { pkg: github.com/Azure, desc: use the storage interface }
            - { pkg: cloud.google.com, desc: use the storage interface }
            - { pkg: google.golang.org/api, desc: use the storage interface }
        must:
          files: [$all, "!$test"]
          deny:
            - { pkg: github.com/flightsrv/flightsrv/internal/must, desc: return the error }
        grpc:
          files: [$all, "!$test", "!${base-path}/cmd/**", "!${base-path}/client/**", "!${base-path}/flight/**", "!${base-path}/internal/wire/**", "!${base-path}/bench/**", "!${base-path}/examples/**"]
          deny:
            - { pkg: google.golang.org/grpc, desc: only the wire speaks gRPC }
        protocol:
          files: ["${base-path}/protocol/**", "${base-path}/schema/shape/**", "!$test"]
          list-mode: strict
          allow: [$gostd, github.com/flightsrv/flightsrv/schema/shape]
        order:
          files: ["${base-path}/internal/plan/order/**", "!$test"]
          list-mode: strict
          allow: [cmp, context, crypto/sha256, encoding/base64, encoding/binary, fmt, iter, math, slices, sort, sync, unsafe,
            github.com/flightsrv/flightsrv/internal/sys/parallel, github.com/flightsrv/flightsrv/protocol]

formatters:
  enable: [gofmt, goimports]
  settings:
    goimports:
      local-prefixes: [github.com/flightsrv/flightsrv]
