version: "2"

linters:
  default: standard
  enable:
    - depguard
    - durationcheck
    - errorlint
    - exhaustive
    - forbidigo
    - nilerr
    - nolintlint
    - revive
    - usetesting
  settings:
    depguard:
      rules:
        light-core:
          files:
            - "**/redislease/**"
            - "**/fencedstore/**"
            - "**/lua/**"
            - "**/internal/batch/**"
            - "**/internal/joint/**"
            - "**/internal/keys/**"
            - "**/internal/notify/**"
            - "**/internal/pause/**"
            - "!**/leasetest/**"
            - "!$test"
          deny:
            - { pkg: github.com/spf13, desc: configuration belongs in config }
            - { pkg: github.com/alicebob/miniredis, desc: servers belong in tests and commands }
            - { pkg: github.com/prometheus, desc: Prometheus belongs in metrics }
            - { pkg: github.com/jackc, desc: users choose their own SQL driver }
            - { pkg: github.com/go-sql-driver, desc: users choose their own SQL driver }
            - { pkg: modernc.org, desc: users choose their own SQL driver }
            - { pkg: github.com/cloudwego, desc: the adapter needs only Eino's method set }
            - { pkg: github.com/fencepost/fencepost/config, desc: config depends on these packages }
        internal-is-below-the-library:
          files: ["**/internal/settings/**", "!$test"]
          deny:
            - { pkg: github.com/fencepost/fencepost/redislease, desc: config binds keys to options }
            - { pkg: github.com/fencepost/fencepost/fencedstore, desc: config binds keys to options }
        waiter-does-no-io:
          list-mode: strict
          files: ["**/redislease/internal/waiter/*.go", "!$test"]
          allow: [errors, fmt, time, github.com/fencepost/fencepost/redislease/internal/calls]
        leases-know-no-store:
          files: ["**/redislease/**", "!**/leasetest/**", "!$test"]
          deny:
            - { pkg: github.com/fencepost/fencepost/fencedstore, desc: only a token passes between them }
        stores-know-no-lease:
          files: ["**/fencedstore/**", "!$test"]
          deny:
            - { pkg: github.com/fencepost/fencepost/redislease, desc: only a token passes between them }
    exhaustive:
      default-signifies-exhaustive: true
    forbidigo:
      forbid:
        - { pattern: '^time\.(Now|Since|Until|Sleep|After|AfterFunc|Tick|NewTimer|NewTicker)$', msg: the waiter is given the time }
    nolintlint:
      require-explanation: true
      require-specific: true
  exclusions:
    presets:
      - std-error-handling
    rules:
      - { linters: [forbidigo], path-except: redislease/internal/waiter/ }

formatters:
  enable:
    - gofmt

issues:
  max-issues-per-linter: 0
  max-same-issues: 0
