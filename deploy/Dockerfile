# From the top of the repository: docker build -f deploy/Dockerfile -t postroom .
FROM rust:1.95-bookworm AS build
WORKDIR /source
COPY . .
RUN cargo build --release --locked

FROM debian:bookworm-slim
COPY --from=build /etc/ssl/certs/ca-certificates.crt /etc/ssl/certs/
COPY --from=build /source/target/release/postroom /usr/local/bin/
RUN useradd --system --uid 10001 --home-dir /var/lib/postroom postroom \
    && install -d -o postroom -m 700 /var/lib/postroom /etc/postroom \
    && ln -s /var/lib/postroom /etc/postroom/data
USER 10001
WORKDIR /etc/postroom
VOLUME /var/lib/postroom
ENV AGENT_HOST=0.0.0.0
EXPOSE 8000
ENTRYPOINT ["postroom"]
CMD ["run"]
