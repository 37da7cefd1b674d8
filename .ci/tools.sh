# Sourced from the repository's root, inside .venv: installs what the tests would otherwise skip.

# Makes an environment of conda-forge's packages in .venv, unless the same one is there.
conda_forge() {
    prefix="$PWD/.venv/$1"
    shift
    [ "$(cat "$prefix/packages" 2> /dev/null)" != "$*" ] || return 0
    micromamba create --quiet --yes --prefix "$prefix" --channel conda-forge "$@"
    echo "$*" > "$prefix/packages"
}

pip install --quiet --disable-pip-version-check torch

# Exports for aarch64 are linked and run.
if ! command -v qemu-aarch64 > /dev/null || ! command -v aarch64-linux-gnu-gcc > /dev/null; then
    sudo=$([ "$(id -u)" = 0 ] || echo sudo)
    $sudo apt-get update -qq
    $sudo apt-get install -qq --no-install-recommends qemu-user gcc-aarch64-linux-gnu libc6-dev-arm64-cross
fi

# A real editor drives the language server, and nvcc links exported CUDA.
conda_forge nvim nvim
conda_forge nvcc cuda-nvcc-impl cuda-cudart-static 'cuda-version=13'
PATH="$PATH:$PWD/.venv/nvim/bin:$PWD/.venv/nvcc/bin"

# A compiler with the standard libraries of macOS and Windows. It stays off the path.
conda_forge cross rust=1.96 rust-std-aarch64-apple-darwin rust-std-x86_64-pc-windows-msvc
