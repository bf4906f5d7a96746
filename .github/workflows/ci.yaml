name: ci

on:
  pull_request:
  push:
    branches: [main]
  # Advisories come out whether or not the code changes.
  schedule:
  - cron: "17 5 * * 1"
  workflow_call:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    steps:
    - uses: actions/checkout@v5
    - run: rustup toolchain install 1.95 --profile default && rustup default 1.95
    - run: .ci/run
    - run: cargo xtask deny advisories

  image:
    runs-on: ubuntu-24.04
    steps:
    - uses: actions/checkout@v5
    - run: .ci/image mergegate
