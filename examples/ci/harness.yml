# A GitHub Actions workflow for a project whose tests use netmesh's harness.
# Copy it to .github/workflows/, and set the repository variables NETMESH_URL (where git can clone
# netmesh) and NETMESH_REF (the tag or commit to test against).
name: harness

on:
  push:
    branches: [main]
  pull_request:

permissions:
  contents: read

jobs:
  test:
    runs-on: ubuntu-24.04
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v4
        with:
          persist-credentials: false

      - uses: actions/setup-python@v5
        with:
          python-version: "3.13"

      # Outside the workspace, so that pytest does not collect netmesh's own tests.
      - name: Install netmesh
        env:
          NETMESH_URL: ${{ vars.NETMESH_URL }}
          NETMESH_REF: ${{ vars.NETMESH_REF }}
        run: |
          git clone --quiet "${NETMESH_URL:?set this repository variable}" "$RUNNER_TEMP/netmesh"
          cd "$RUNNER_TEMP/netmesh"
          git checkout --quiet "${NETMESH_REF:?set this repository variable}"
          python -m pip install --constraint constraints.txt '.[harness]'

      - name: Test on local processes
        run: python -m pytest -n auto -m 'not containers'

      - name: Build the images
        working-directory: ${{ runner.temp }}/netmesh
        run: |
          docker build --file images/Dockerfile --target node --tag netmesh/node .
          python -m netmesh_harness build

      - name: Test in containers
        run: python -m pytest -n auto -m containers

      - name: Keep the evidence of failures
        if: failure()
        uses: actions/upload-artifact@v4
        with:
          name: harness-evidence
          path: harness-evidence/
          if-no-files-found: ignore
