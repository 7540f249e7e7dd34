# shellcheck shell=bash
# Sourced by the other scripts: puts the pinned tools on PATH and every cache outside the tree.

export HOLDGATE_TEST_CACHE=${HOLDGATE_TEST_CACHE:-${XDG_CACHE_HOME:-$HOME/.cache}/holdgate-external}
# PostgreSQL refuses to run as root, and root's own cache folder is closed to other users.
((EUID == 0)) && open_cache=/var/cache/holdgate-external || open_cache=$HOLDGATE_TEST_CACHE
export HOLDGATE_POSTGRES_CACHE=${HOLDGATE_POSTGRES_CACHE:-$open_cache}
export PATH=$HOLDGATE_TEST_CACHE/python/bin:$HOLDGATE_TEST_CACHE/commands:$PATH
export PYTHONPYCACHEPREFIX=$HOLDGATE_TEST_CACHE/bytecode
export RUFF_CACHE_DIR=$HOLDGATE_TEST_CACHE/ruff
export MYPY_CACHE_DIR=$HOLDGATE_TEST_CACHE/mypy

fail() {
  echo "tests/external: $*" >&2
  exit 1
}
