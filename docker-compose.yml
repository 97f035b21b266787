# Two replicas on an S3 store, for trying things out on one machine. See docs/operations.md.
name: flightsrv

x-credentials: &credentials
  AWS_ACCESS_KEY_ID: example
  AWS_SECRET_ACCESS_KEY: example-secret

x-cache: &cache
  <<: *credentials
  AWS_ENDPOINT_URL: http://store:8333
  AWS_REGION: us-east-1
  AWS_EC2_METADATA_DISABLED: "true"
  FLIGHTSRV_CACHE: s3://training/cache

x-flightsrv: &flightsrv
  build: .
  cap_drop: [ALL]
  security_opt: ["no-new-privileges:true"]

x-replica: &replica
  <<: *flightsrv
  command: [serve]
  depends_on:
    warm: { condition: service_completed_successfully }
  environment:
    <<: *cache
    FLIGHTSRV_HTTP: 0.0.0.0:8080
    FLIGHTSRV_INSECURE: "true" # the ports are published on loopback only
    FLIGHTSRV_REPLICA: grpc://127.0.0.1:8815,grpc://127.0.0.1:8816 # as the host's trainers reach them
    FLIGHTSRV_MEMORY: 1GiB
    FLIGHTSRV_DISK: 10GiB
    FLIGHTSRV_LOG_FORMAT: json
  healthcheck:
    test: [CMD, /bin/flightsrv, health, --server, "grpc://127.0.0.1:8815"]
    interval: 5s
  restart: unless-stopped
  stop_grace_period: 15s # longer than --drain

services:
  store:
    image: chrislusf/seaweedfs:4.18
    command:
      - server
      - -dir=/data
      - -ip=127.0.0.1 # only its S3 gateway listens beyond the container
      - -master.port=9333
      - -master.telemetry=false
      - -master.volumePreallocate=false
      - -master.volumeSizeLimitMB=1024
      - -volume.port=9340
      - -volume.max=100
      - -filer.port=8888
      - -s3
      - -s3.ip.bind=0.0.0.0
      - -s3.port=8333
      - -s3.port.iceberg=0
    environment: *credentials
    restart: unless-stopped
    volumes: ["store:/data"]
    ports: ["127.0.0.1:8333:8333"]
    healthcheck: # It is ready once it has the bucket.
      test:
        - CMD-SHELL
        - >-
          bucket() { curl -fsS --aws-sigv4 aws:amz:us-east-1:s3 --user "$$AWS_ACCESS_KEY_ID:$$AWS_SECRET_ACCESS_KEY"
          "$$@" http://127.0.0.1:8333/training; }; bucket --head || bucket -X PUT
      interval: 2s
      retries: 30

  warm:
    <<: *flightsrv
    command: [warm, /sources/figures.jsonl, --pin]
    depends_on:
      store: { condition: service_healthy }
    environment: *cache
    volumes: ["./examples:/sources:ro"]

  replica-a:
    <<: *replica
    ports: ["127.0.0.1:8815:8815", "127.0.0.1:8080:8080"]

  replica-b:
    <<: *replica
    ports: ["127.0.0.1:8816:8815", "127.0.0.1:8081:8080"]

volumes:
  store:
