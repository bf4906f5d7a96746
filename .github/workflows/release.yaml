name: release

on:
  push:
    tags: ["v*"]

permissions:
  contents: read

jobs:
  version:
    runs-on: ubuntu-24.04
    steps:
    - uses: actions/checkout@v5
    - name: The tag names the version in Cargo.toml, to which a test holds the chart and the manifests
      run: grep -Fx "version = \"${GITHUB_REF_NAME#v}\"" Cargo.toml

  checks:
    needs: version
    uses: ./.github/workflows/ci.yaml

  binary:
    needs: version
    strategy:
      matrix:
        include:
        # musl, so that one binary runs whatever the distribution's glibc is.
        - {name: linux-amd64, runner: ubuntu-24.04, target: x86_64-unknown-linux-musl}
        - {name: linux-arm64, runner: ubuntu-24.04-arm, target: aarch64-unknown-linux-musl}
        - {name: darwin-amd64, runner: macos-15-intel, target: x86_64-apple-darwin}
        - {name: darwin-arm64, runner: macos-15, target: aarch64-apple-darwin}
    runs-on: ${{ matrix.runner }}
    env:
      NAME: ${{ matrix.name }}
      RUST_TARGET: ${{ matrix.target }}
    steps:
    - uses: actions/checkout@v5
    - run: rustup toolchain install 1.95 --profile minimal --target "$RUST_TARGET" && rustup default 1.95
    - if: runner.os == 'Linux'
      run: |
        sudo apt-get update && sudo apt-get install --yes musl-tools
        echo TARGET_CC=musl-gcc >> "$GITHUB_ENV"
    - run: cargo build --locked --release --bin mergegate --target "$RUST_TARGET"
    - run: cargo xtask notices > notices.txt
    - run: .ci/archive "target/$RUST_TARGET/release/mergegate" notices.txt "mergegate-$NAME.tar.gz"
    - uses: actions/upload-artifact@v6
      with:
        name: binary-${{ matrix.name }}
        path: mergegate-*.tar.gz
        if-no-files-found: error

  # Each architecture is built and tried on a machine of its own kind. Nothing is pushed unless all else has passed.
  image:
    needs: [checks, binary]
    strategy:
      matrix:
        include:
        - {architecture: amd64, runner: ubuntu-24.04}
        - {architecture: arm64, runner: ubuntu-24.04-arm}
    runs-on: ${{ matrix.runner }}
    permissions:
      contents: read
      packages: write
    steps:
    - uses: actions/checkout@v5
    - env:
        ARCHITECTURE: ${{ matrix.architecture }}
        TOKEN: ${{ secrets.GITHUB_TOKEN }}
      run: |
        image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}-$ARCHITECTURE"
        .ci/image "$image"
        echo "$TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
        docker push "$image"

  publish:
    needs: image
    runs-on: ubuntu-24.04
    permissions:
      contents: write
      packages: write
    env:
      GH_TOKEN: ${{ secrets.GITHUB_TOKEN }}
    defaults:
      run:
        shell: bash
    steps:
    - uses: actions/checkout@v5
    - uses: actions/download-artifact@v7
      with: {pattern: binary-*, path: dist, merge-multiple: true}
    - name: Join the images under one tag, and write the chart and the manifests that name it
      run: |
        repository="ghcr.io/${GITHUB_REPOSITORY,,}"
        image="$repository:${GITHUB_REF_NAME#v}"
        echo "$GH_TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
        docker buildx imagetools create --tag "$image" "$image-amd64" "$image-arm64"
        digest=$(docker buildx imagetools inspect "$image" --format '{{json .Manifest}}' | jq -er .digest)
        .ci/manifests "$repository" "$digest" dist
        echo "The image for linux/amd64 and linux/arm64 is $image@$digest" > notes.md
    - name: Checksums
      working-directory: dist
      run: sha256sum mergegate* > SHA256SUMS
    - run: gh release create "$GITHUB_REF_NAME" --verify-tag --notes-file notes.md dist/*
