version: "2"

linters:
  default: standard
  enable:
    - copyloopvar
    - depguard
    - errorlint
    - exhaustive
    - intrange
    - misspell
    - nolintlint
    - revive
    - unconvert
    - usetesting
  settings:
    exhaustive:
      default-signifies-exhaustive: true
    misspell:
      ignore-rules: [cancelled, cancelling, dialled, dialling, dialler, marshalled, marshalling, signalled, signalling, behaviour, neighbour, neighbours]
    depguard:
      # Imports point down this list: root, worker, endpoint, lane, actors, memh, proto, hwio.
      # A layer includes its internal packages.
      rules:
        worker:
          files: ["${base-path}/worker/**", "!$test"]
          deny:
            - &root {pkg: "github.com/tagwire/tagwire$", desc: imports point down the layers}
        endpoint:
          files: ["${base-path}/endpoint/**", "${base-path}/internal/family/**", "${base-path}/internal/failover/**", "!$test"]
          deny:
            - *root
            - &worker {pkg: github.com/tagwire/tagwire/worker, desc: imports point down the layers}
        lane:
          files: ["${base-path}/lane/**", "${base-path}/internal/link/**", "!$test"]
          deny:
            - *root
            - *worker
            - &endpoint {pkg: github.com/tagwire/tagwire/endpoint, desc: imports point down the layers}
            - &family {pkg: github.com/tagwire/tagwire/internal/family, desc: imports point down the layers}
            - &failover {pkg: github.com/tagwire/tagwire/internal/failover, desc: imports point down the layers}
        actors:
          files: ["${base-path}/actors/**", "${base-path}/internal/turn/**", "!$test"]
          deny:
            - *root
            - *worker
            - *endpoint
            - *family
            - *failover
            - &lane {pkg: github.com/tagwire/tagwire/lane, desc: imports point down the layers}
            - &link {pkg: github.com/tagwire/tagwire/internal/link, desc: imports point down the layers}
        memh:
          files: ["${base-path}/memh/**", "${base-path}/internal/mem/**", "!$test"]
          deny:
            - *root
            - *worker
            - *endpoint
            - *family
            - *failover
            - *lane
            - *link
            - &actors {pkg: github.com/tagwire/tagwire/actors, desc: imports point down the layers}
            - &turn {pkg: github.com/tagwire/tagwire/internal/turn, desc: imports point down the layers}
        proto:
          files: ["${base-path}/proto/**", "${base-path}/internal/wire/**", "${base-path}/internal/queues/**", "${base-path}/internal/cost/**", "!$test"]
          deny:
            - *root
            - *worker
            - *endpoint
            - *family
            - *failover
            - *lane
            - *link
            - *actors
            - *turn
            - &memh {pkg: github.com/tagwire/tagwire/memh, desc: imports point down the layers}
            - &mem {pkg: github.com/tagwire/tagwire/internal/mem, desc: imports point down the layers}
            - {pkg: net, desc: proto does no I/O}
            - {pkg: os, desc: proto does no I/O}
            - {pkg: github.com/asynkron/protoactor-go, desc: proto has no actors}
        hwio:
          files: ["${base-path}/hwio/**", "!$test"]
          deny:
            - *root
            - *worker
            - *endpoint
            - *family
            - *lane
            - *link
            - *actors
            - *turn
            - *memh
            - *mem
            - {pkg: github.com/tagwire/tagwire/proto, desc: imports point down the layers}
            - {pkg: github.com/tagwire/tagwire/internal/wire, desc: imports point down the layers}
            - {pkg: github.com/tagwire/tagwire/internal/queues, desc: imports point down the layers}
            - {pkg: github.com/tagwire/tagwire/internal/cost, desc: imports point down the layers}
        purego:
          files: ["$all", "!${base-path}/hwio/verbs/**", "!${base-path}/hwio/cuda/**"]
          deny:
            - {pkg: github.com/ebitengine/purego, desc: it makes a binary dynamic}
  exclusions:
    presets: [std-error-handling]

formatters:
  enable: [gofmt]

issues:
  max-issues-per-linter: 0
  max-same-issues: 0

run:
  allow-parallel-runners: true
