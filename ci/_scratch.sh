# Sourced by the checks that work outside the checkout. It sets $root, $python and a temporary
# directory, $scratch.
set -euo pipefail
root=$(cd "$(dirname "${BASH_SOURCE[0]}")/.." && pwd)
scratch=$(mktemp -d)
trap 'rm -rf "$scratch"' EXIT
unset PYTHONPATH
python=python$(<"$root/.python-version")
