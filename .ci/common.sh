# shellcheck shell=bash
# What .ci/run and .ci/judges share. Everything that they fetch goes into $SEAM_CACHE.

export ORT_DISABLE_TELEMETRY=1
export SEAM_CACHE=${SEAM_CACHE:-$HOME/.cache/seam}
# As the SDKs are built, so that they share Go's cache with the tests.
GOFLAGS="-trimpath $(go env GOFLAGS)"
export GOFLAGS
mkdir -p "$SEAM_CACHE/bin"
export PATH="$SEAM_CACHE/bin:$PATH"

step() { printf '\n== %s (%d s in)\n' "$1" "$SECONDS"; }

# Activates a virtual environment with the given requirements. Seam finds Qualcomm's libraries there.
install_python() {
  [ -x "$SEAM_CACHE/venv/bin/python" ] || python3 -m venv "$SEAM_CACHE/venv"
  # shellcheck source=/dev/null
  source "$SEAM_CACHE/venv/bin/activate"
  pip install --quiet --requirement "$1"
}

# Takes COMMAND:PACKAGE pairs, and installs the Debian packages whose commands are missing.
install_debian() {
  local missing=() sudo=()
  for pair in "$@"; do
    command -v "${pair%:*}" >/dev/null || missing+=("${pair#*:}")
  done
  [ ${#missing[@]} -gt 0 ] || return 0
  [ "$(id -u)" = 0 ] || sudo=(sudo)
  "${sudo[@]}" apt-get update -qq
  DEBIAN_FRONTEND=noninteractive "${sudo[@]}" apt-get install -y -qq --no-install-recommends "${missing[@]}" >/dev/null
}

# A JDK, and Kotlin's compiler and linter, which are not in Debian in any recent version.
install_sdk_tools() {
  install_debian javac:default-jdk-headless
  if [ ! -x "$SEAM_CACHE/kotlin/libexec/kotlin/bin/kotlinc" ]; then
    command -v micromamba >/dev/null || { echo "Install micromamba, which fetches Kotlin from conda-forge."; exit 1; }
    micromamba create --quiet --yes --no-deps --prefix "$SEAM_CACHE/kotlin" --channel conda-forge kotlin=2.3.20 ktlint=1.8.0
  fi
  export PATH="$SEAM_CACHE/kotlin/libexec/kotlin/bin:$PATH"
}

install_linter() {
  local version=2.15.0
  if ! golangci-lint version 2>/dev/null | grep -q "$version"; then
    GOBIN="$SEAM_CACHE/bin" go install "github.com/golangci/golangci-lint/v2/cmd/golangci-lint@v$version"
  fi
}

# Builds seam once, for all the judges that follow.
build_seam() {
  export SEAM_BINARY="$SEAM_CACHE/bin/seam-under-test"
  go build -o "$SEAM_BINARY" ./cmd/seam
}
