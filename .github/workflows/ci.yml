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
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: ${{ matrix.python }}
      - run: bash .ci/run

  regressions:
    # Both commits are timed on the same runner, since runners differ by more than a regression does.
    runs-on: ubuntu-latest
    env:
      BASE: ${{ github.event.pull_request.base.sha || github.event.before }}
    steps:
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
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
      - uses: actions/checkout@v4
        with:
          fetch-depth: 0
      - uses: actions/setup-python@v5
        with:
          python-version: "3.12"
      - name: Fetch the earlier results, which live on their own branch
        run: |
          if git rev-parse -q --verify origin/asv-results; then
            git worktree add -B asv-results .asv/results origin/asv-results
          else
            git worktree add --orphan -b asv-results .asv/results
          fi
      - run: pip install asv virtualenv && asv machine --yes --machine github
      - run: asv run --machine github 'HEAD^!' && asv publish
      - name: Keep the results
        working-directory: .asv/results
        run: |
          git add -A
          git -c user.name="$GITHUB_ACTOR" -c user.email="$GITHUB_ACTOR@users.noreply.github.com" commit -m "Add the benchmarks of $GITHUB_SHA"
          git push origin asv-results
      - uses: actions/upload-artifact@v4
        with:
          name: asv-history
          path: .asv/html
