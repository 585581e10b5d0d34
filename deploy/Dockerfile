# From the root of the repository: docker build --file deploy/Dockerfile --tag tolmach .

FROM rust:1.95-slim-bookworm AS build
RUN apt-get update \
    && apt-get install --yes --no-install-recommends ca-certificates cmake g++ make \
    && rm -rf /var/lib/apt/lists/*
WORKDIR /source
COPY . .
RUN --mount=type=cache,target=/usr/local/cargo/registry \
    --mount=type=cache,target=/source/target \
    cargo build --locked --release --package tolmach \
    && deploy/image-root.sh target/release/tolmach /image

FROM scratch
COPY --from=build /image /
# A new volume takes its owner from here.
COPY --from=build --chown=65532:65532 /image/tmp /var/lib/tolmach
LABEL org.opencontainers.image.title="Tolmach" org.opencontainers.image.licenses="Apache-2.0"
USER 65532:65532
ENV HOME=/home/tolmach TOLMACH_LISTEN=0.0.0.0:8080 TOLMACH_ADMIN=0.0.0.0:9090
EXPOSE 8080 9090
ENTRYPOINT ["/usr/bin/tolmach"]
CMD ["serve"]
