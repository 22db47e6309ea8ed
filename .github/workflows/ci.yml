name: CI

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  tests:
    runs-on: ubuntu-latest
    strategy:
      matrix:
        python: ["3.11", "3.13"]
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: ${{ matrix.python }}
      - run: bash .ci/run

  platforms:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    steps:
      - uses: actions/checkout@v7
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: pip install -e ".[test]"
      - run: pytest -n 2

  slurm:
    # These tests need root, which .ci/run lacks here.
    runs-on: ubuntu-latest
    container:
      image: python:3.12-bookworm
      options: --privileged
    steps:
      - uses: actions/checkout@v7
      - run: apt-get update && apt-get install -y --no-install-recommends slurmctld slurmd slurm-client munge iproute2
      - run: pip install -e ".[test,cluster]"
      - run: bash .ci/with-slurm true  # If SLURM cannot start, the tests would only be skipped.
      - run: pytest -n 2 -m slow tests/execution/test_slurm.py

  regressions:
    # Both commits are timed on the same runner, since runners differ by more than a regression does.
    runs-on: ubuntu-latest
    env:
      BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - run: lscpu | grep "Model name" | tee -a "$GITHUB_STEP_SUMMARY"
      - run: pip install asv virtualenv && asv machine --yes
      - run: |
          git cat-file -e "$BASE^{commit}" || BASE=HEAD~1
          asv continuous --factor 1.5 --interleave-rounds "$BASE" HEAD

  history:
    if: github.ref == 'refs/heads/main'
    runs-on: ubuntu-latest
    concurrency: asv-history
    permissions:
      contents: write
    steps:
      - uses: actions/checkout@v7
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v7
        with:
          python-version: "3.12"
      - name: Fetch the earlier results, which live on their own branch
        run: |
          if git rev-parse -q --verify origin/asv-results; then
            git worktree add -B asv-results .asv/results origin/asv-results
          else
            git worktree add --orphan -b asv-results .asv/results
          fi
      - run: pip install asv virtualenv
      - name: Time this commit, keeping a history for each of the runners' kinds of CPU
        run: |
          machine=github-$(lscpu | sed -n 's/^Model name: *//p' | tr -cs 'A-Za-z0-9\n' -)
          asv machine --yes  # This finds the CPU, and the next line files it under our name.
          asv machine --machine "$machine"
          asv run --machine "$machine" 'HEAD^!'
          asv publish
      - name: Keep the results
        working-directory: .asv/results
        run: |
          git add -A
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" commit -m "Add the benchmarks of $GITHUB_SHA"
          git push origin asv-results
      - uses: actions/upload-artifact@v7
        with:
          name: asv-history
          path: .asv/html
          include-hidden-files: true
