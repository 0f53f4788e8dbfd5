version: 2
project_name: seam

builds:
  - id: seam
    main: ./cmd/seam
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: [-s -w]
    targets: [linux_amd64, linux_arm64, windows_amd64, windows_arm64, darwin_arm64, android_arm64]
  # For containers without a C library. It has no qnn engine.
  - id: static
    main: ./cmd/seam
    env: [CGO_ENABLED=0]
    flags: [-trimpath]
    ldflags: [-s -w]
    tags: [noqnn]
    targets: [linux_amd64, linux_arm64]

archives:
  - id: seam
    ids: [seam]
    files: [LICENSE, README.md, docs]
    format_overrides:
      - goos: windows
        formats: [zip]
  - id: static
    ids: [static]
    name_template: "{{ .ProjectName }}_{{ .Version }}_{{ .Os }}_{{ .Arch }}_static"
    files: [LICENSE, README.md, docs]

checksum:
  name_template: checksums.txt
