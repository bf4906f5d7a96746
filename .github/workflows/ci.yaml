name: ci

on:
  pull_request:
  push:
    branches: [main]
    tags: ["v*"]

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
    - uses: actions/checkout@v4
    - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
    - run: .ci/run

  image:
    needs: test
    runs-on: ubuntu-24.04
    permissions:
      contents: read
      packages: write
    steps:
    - uses: actions/checkout@v4
    - name: Build
      run: docker build --tag mergegate .
    - name: Run it as it will run in a cluster
      run: |
        docker run --rm --interactive --read-only --cap-drop=ALL --network=none mergegate check - < examples/aws-auth/teams.yaml
        test "$(docker inspect --format '{{.Config.User}}' mergegate)" = 65532:65532
    - name: Publish a tagged version
      if: github.ref_type == 'tag'
      env:
        TOKEN: ${{ secrets.GITHUB_TOKEN }}
      run: |
        image="ghcr.io/${GITHUB_REPOSITORY,,}:${GITHUB_REF_NAME#v}"
        echo "$TOKEN" | docker login ghcr.io --username "$GITHUB_ACTOR" --password-stdin
        docker tag mergegate "$image"
        docker push "$image"
