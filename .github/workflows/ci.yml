name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    name: RabbitMQ ${{ matrix.rabbitmq }}
    runs-on: ubuntu-latest
    timeout-minutes: 30
    strategy:
      matrix:
        rabbitmq: ["4.2", "3.13"]
    env:
      LAPINE_TEST_RABBITMQ: ${{ matrix.rabbitmq }}
      # The expected compiler errors in tests/compile are this version's.
      RUSTUP_TOOLCHAIN: "1.95"
    steps:
      - uses: actions/checkout@v5
      - uses: mamba-org/setup-micromamba@v2
      - run: rustup toolchain install "$RUSTUP_TOOLCHAIN" --profile default
      - uses: Swatinem/rust-cache@v2
      - run: .ci/run

  minimum-rust:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: rustup toolchain install 1.91 --profile minimal
      - run: cargo +1.91 check --workspace --locked

  package:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - run: scripts/package
