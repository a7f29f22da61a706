name: CoreML on macOS

on:
  workflow_dispatch:
  schedule:
    - cron: "17 4 * * 1"

permissions:
  contents: read

jobs:
  coreml:
    strategy:
      fail-fast: false
      matrix:
        os: [macos-15, macos-26]
        onnxruntime: ["1.23.*", "1.29.*", "1.*"]
        include:
          - os: macos-15-intel
            onnxruntime: "1.23.*" # the last with a wheel for Intel
    runs-on: ${{ matrix.os }}
    timeout-minutes: 45
    env:
      ORT_DISABLE_TELEMETRY: "1"
      RELEASE: ${{ matrix.onnxruntime }}
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - run: python -m pip install -e ".[test]" "onnxruntime==$RELEASE"
      - name: Hold the prediction against the provider, and run the reported cases
        run: python -m pytest tests/test_on_a_mac.py -o junit_family=legacy --junitxml=coreml.xml
      - uses: actions/upload-artifact@v4
        if: always()
        with:
          name: coreml-${{ strategy.job-index }}
          path: coreml.xml
