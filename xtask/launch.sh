#!/usr/bin/env bash
# In a bundle, each file in bin and tests is this script. It runs the program of the same name from
# programs.tar.xz, which the first one to start unpacks.
set -euo pipefail

self=$(realpath "$0")
bundle=${self%/*/*}
if [[ ! -d $bundle/unpacked ]]; then
  partial=$(mktemp -d "$bundle/unpacking.XXXXXX")
  tar -xJ -C "$partial" <"$bundle/programs.tar.xz"
  mv -T "$partial" "$bundle/unpacked" 2>/dev/null || rm -r "$partial"
fi
exec "$bundle/unpacked/${self#"$bundle"/}" "$@"
