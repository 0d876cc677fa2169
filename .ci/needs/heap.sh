# Other glibcs and allocators for the heap tests. The glibcs are unpacked, and run through their own loaders.

# debian_glibc VERSION SUITE: apt works in a folder of its own, so the system's lists stay as they are.
debian_glibc() {
  local prefix=$cache/glibc-$1 work package
  [[ -d $prefix ]] && return 0
  command -v apt-get >/dev/null || return 1
  echo "Unpacking glibc $1 in $prefix" >&2
  work=$(mktemp -d "$cache/apt.XXXXXX")
  mkdir -p "$work/lists/partial" "$work/root"
  echo "deb [arch=amd64 signed-by=/usr/share/keyrings/debian-archive-keyring.gpg] http://deb.debian.org/debian $2 main" >"$work/sources.list"
  local apt=(apt-get -qq -o "Dir::Etc::SourceList=$work/sources.list" -o Dir::Etc::SourceParts=-
    -o "Dir::State::Lists=$work/lists" -o "Dir::Cache=$work" -o Dir::State::Status=/dev/null
    -o APT::Sandbox::User=root)
  if "${apt[@]}" update && (cd "$work" && "${apt[@]}" download libc6 libc6-i386); then
    for package in "$work"/*.deb; do dpkg-deb -x "$package" "$work/root"; done
    mv "$work/root" "$prefix"
  fi
  rm -rf "$work"
  [[ -d $prefix ]]
}

extra debian_glibc 2.31 bullseye
extra debian_glibc 2.41 trixie
extra conda glibc-2.17 sysroot_linux-64=2.17
extra conda glibc-2.28 sysroot_linux-64=2.28
extra debian \
  '/usr/lib/*/libjemalloc.so.2=libjemalloc2' \
  '/usr/lib/*/libtcmalloc_minimal.so.4=libtcmalloc-minimal4'
