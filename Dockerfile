FROM rust:1.95-trixie AS build
WORKDIR /source
COPY Cargo.toml Cargo.lock README.md LICENSE ./
COPY src src
COPY deploy/base/rbac.yaml deploy/base/
COPY xtask xtask
COPY benches benches
COPY fuzz fuzz
RUN cargo build --locked --release --bin mergegate && strip target/release/mergegate
RUN cargo run --locked --package xtask --example xtask notices > THIRD-PARTY-NOTICES

# glibc and the public CAs, with no shell and no package manager.
FROM gcr.io/distroless/cc-debian13:nonroot
COPY --from=build /source/target/release/mergegate /mergegate
COPY --from=build /source/LICENSE /source/THIRD-PARTY-NOTICES /
USER 65532:65532
ENTRYPOINT ["/mergegate"]
CMD ["serve"]
