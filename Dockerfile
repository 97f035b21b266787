FROM golang:1.26 AS build
WORKDIR /src
COPY go.mod go.sum ./
RUN go mod download
COPY . .
RUN CGO_ENABLED=0 go build -trimpath -o /image/bin/flightsrv ./cmd/flightsrv
RUN mkdir -p /image/etc/ssl/certs /image/tmp /image/data && cp /etc/ssl/certs/ca-certificates.crt /image/etc/ssl/certs

FROM scratch
COPY --from=build /image/bin /bin
COPY --from=build /image/etc /etc
COPY --from=build --chown=65532:65532 /image/tmp /tmp
COPY --from=build --chown=65532:65532 /image/data /data
USER 65532:65532
# That address is beyond loopback, so a container must be given TLS and tokens, or --insecure.
ENV FLIGHTSRV_CACHE=/data/cache FLIGHTSRV_DISK_DIR=/data/copies FLIGHTSRV_LISTEN=0.0.0.0:8815
EXPOSE 8815
ENTRYPOINT ["/bin/flightsrv"]
CMD ["serve"]
