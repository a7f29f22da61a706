name: onnxlint
description: Check ONNX models, and the Python code that loads them, against ONNX Runtime releases and providers
branding:
  icon: check-circle
  color: blue

inputs:
  paths:
    description: Files and folders to check, one on each line
    default: .
  args:
    description: Further arguments, such as `--ep coreml --ort 1.29`; split at white space
    default: ""
  sarif:
    description: A file to write SARIF to as well
    default: ""

runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v5
      with:
        python-version: "3.11"
        update-environment: false
    - shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        CHECKED_PATHS: ${{ inputs.paths }}
        ARGUMENTS: ${{ inputs.args }}
        SARIF: ${{ inputs.sarif }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/onnxlint"
        python="$RUNNER_TEMP/onnxlint/bin/python"
        [ -e "$python" ] || python="$RUNNER_TEMP/onnxlint/Scripts/python.exe"
        "$python" -m pip install --quiet "${GITHUB_ACTION_PATH}[onnxruntime]"
        read -r -d '' -a arguments <<< "$ARGUMENTS" || true
        paths=()
        while IFS= read -r line; do [ -z "$line" ] || paths+=("$line"); done <<< "$CHECKED_PATHS"
        check() { "$python" -I -m onnxlint check "${arguments[@]}" --format "$1" -- "${paths[@]}"; }
        check markdown >> "$GITHUB_STEP_SUMMARY" || true
        if [ -n "$SARIF" ]; then check sarif > "$SARIF" || true; fi
        check github
