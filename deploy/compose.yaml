# A daemon and a Valkey on one host. See docs/deploying.md.
name: permuted

x-confined: &confined
  restart: unless-stopped
  read_only: true
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

services:
  permuted:
    <<: *confined
    image: permuted:0.3.0
    build: {context: .., dockerfile: deploy/Containerfile}
    environment:
      PERMUTED_LISTEN: unix:/run/permuted/daemon.sock,0.0.0.0:7433
      # Its network is private to this host, and the port is published only on loopback.
      PERMUTED_ALLOW_CLEARTEXT: "true"
      PERMUTED_TOKEN: ${PERMUTED_TOKEN:?put it in deploy/.env}
      PERMUTED_REMOTE_CACHE: redis://valkey:6379
      PERMUTED_REMOTE_PASSWORD: ${PERMUTED_REMOTE_PASSWORD:?put it in deploy/.env}
      PERMUTED_REMOTE_KEY: ${PERMUTED_REMOTE_KEY:?put it in deploy/.env}
      PERMUTED_COMPILE_WORKERS: "4"
    ports: ["127.0.0.1:7433:7433"]
    volumes: ["socket:/run/permuted", "cache:/var/cache/permuted"]
    healthcheck: {test: [CMD, permuted, status], interval: 30s, timeout: 20s}
    stop_grace_period: 30s
    depends_on: [valkey]
    deploy:
      resources:
        limits: {cpus: "4", memory: 8g}
        # Without this, it still serves kernels, and Execute uses the CPU.
        reservations: {devices: [{driver: nvidia, count: all, capabilities: [gpu]}]}

  valkey:
    <<: *confined
    image: valkey/valkey:8
    user: valkey
    command:
      - valkey-server
      - --requirepass
      - ${PERMUTED_REMOTE_PASSWORD:?put it in deploy/.env}
      - --maxmemory
      - 1gb
      # Kernels expire and tuning does not, so only kernels are evicted.
      - --maxmemory-policy
      - volatile-lru
    volumes: ["valkey:/data"]
    deploy:
      resources:
        limits: {memory: 2g}

volumes:
  socket:
  cache:
  valkey:
