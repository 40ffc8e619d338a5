# Settings for config.Load, leasectl and bench. Every key is optional except a
# Redis address, and every key has a variable: lease.ttl is FENCEPOST_LEASE_TTL.
# Flags beat the environment, which beats this file.
#
# To see what is in force:  leasectl config --config fencepost.example.yaml

# The start of every Redis key. Programs share leases only if they share this.
prefix: fencepost

redis:
  # One server. Also rediss:// for TLS, unix:///run/redis.sock, or host:port.
  url: redis://cache.internal:6379/0

  # For Sentinel, in place of url:
  # addrs: [sentinel-1:26379, sentinel-2:26379, sentinel-3:26379]
  # master_name: mymaster
  # sentinel_username: watcher
  # sentinel_password: 'for the Sentinels themselves'

  # For Cluster, in place of url:
  # addrs: [node-1:6379, node-2:6379, node-3:6379]
  # cluster: true

  # allow_eviction: false # true writes on when Redis is about to evict our keys
  # db: 0
  # username: worker
  # password: 'single quotes keep every character'
  # password_file: /run/secrets/redis # in place of password

  # Any of these turns TLS on. Relative paths start at this file.
  # tls:
  #   enabled: true
  #   ca_file: ca.pem # default: the system's authorities
  #   cert_file: client.pem
  #   key_file: client-key.pem
  #   server_name: cache.internal

# The database that leasectl fences, and reads checkpoints from.
sql:
  # url: 'postgres://worker:password@db.internal:5432/app'

lease:
  ttl: 30s # 50ms to 24h; a duration always needs its unit
  cohort: 0s # up to 1s: how long a client may hand a busy name on in memory
  tokens: clock # or counter: 1, 2, 3, but only as durable as Redis
  replicas: 0 # that must acknowledge a grant or renewal
  # owner: billing-7 # shown to operators; default: host and pid
  # renew_every: 10s # default: a third of ttl
  # warn_before: 10s # default: a third of ttl
  # takeover_delay: 10s # or none; default: a third of ttl, at most 30s
  # wait_limit: 5s # the longest wait in line; default: none
  # stall_limit: 10m # ends a lease whose work shows no progress for this long; default: none

store:
  max_size: 8MiB # of one checkpoint
  keep_for: 0s # after the last write; 0s is for ever
  fence_for: 720h # how long a fence outlives its data; or forever
  # keep: 1 # checkpoints for each name; default: 1, or what the name already keeps
  # replicas: 1 # that must acknowledge a write, or none; default: those that keep up

fleet:
  concurrency: 10 # names that one worker runs at once
  max_attempts: 5 # failures and crashes that park a name
  takeover_rate: 20 # a second, in the whole fleet
  grace: 20s # for a last save after a shutdown or a cancel
  poll_every: 1s # without Pub/Sub
  # backoff: 1s # after a first failure; it doubles
  # max_backoff: 5m
  # replicas: 1 # as for the store

log:
  level: info # debug, info, warn or error
  format: text # or json

# The flags of cmd/bench, by the same names.
bench:
  # scenario: [contend, zombie]
  # workers: 64
  # clients: 8
  # names: 1
  # permits: 8
  # hold: 1ms
  # duration: 3s
  # payload: 1KiB
  # latency: 0s
  # unfenced: false
  # server: auto
  # html: report.html
  # json: false
