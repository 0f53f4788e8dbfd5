# A GitHub Actions workflow that fails when a change to model.onnx takes work off the NPU.
# It expects Seam's source in the repository's third_party/seam, as a submodule.
name: NPU coverage
on: [pull_request]

jobs:
  check:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
        with: {lfs: true, submodules: true}
      - uses: actions/setup-go@v5
        with: {go-version-file: third_party/seam/go.mod}
      - run: go install -C third_party/seam ./cmd/seam
      # Exit status 1 is a gate that was not met; 2 is a file or a flag that is wrong.
      - run: seam check model.onnx --target sm8650 --target sm8750 --min-coverage 0.98 --max-regions 1
      - if: failure()
        run: seam graph model.onnx --target sm8650 -o graph.html
      - if: failure()
        uses: actions/upload-artifact@v4
        with: {name: graph, path: graph.html}
