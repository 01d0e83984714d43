# shellcheck shell=bash
# Collects the licences of the libraries that a package redistributes.

# These are compiled into the programs, so no file shows that they are there.
readonly COMPILED_IN=(cli11 cpp-httplib nlohmann_json rocksdb)

conda_field() { sed -n "s/^ \{2,4\}\"$2\": \"\(.*\)\",\{0,1\}\$/\1/p" "$1"; }

# conda_licence FOLDER RECORD. The texts are in conda's download cache, unless that was cleaned.
conda_licence() {
  local name texts
  name=$(conda_field "$2" name)
  texts=$(conda_field "$2" extracted_package_dir)/info/licenses
  [[ ! -d $texts ]] || cp -rLT "$texts" "$1/$name"
  echo "$name $(conda_field "$2" version), from conda-forge: $(conda_field "$2" license)"
}

# debian_licence FOLDER PACKAGE
debian_licence() {
  local text=/usr/share/doc/$2/copyright
  [[ ! -f $text ]] || install -D -m 644 "$text" "$1/$2/copyright"
  echo "$2 $(dpkg-query --show --showformat '${Version}' "$2"), from Debian"
}

# copy_licences FOLDER LIBRARY...: a folder of texts for each package that has any at hand, and INDEX, which lists all.
copy_licences() {
  local folder=$1 library name record records=() others=()
  shift
  for library; do
    if record=$(grep -lsF "\"lib/${library##*/}\"" "${library%/*}"/../conda-meta/*.json); then
      records+=("${record%%$'\n'*}")
    else
      others+=("*/${library##*/}")
    fi
  done
  for name in "${COMPILED_IN[@]}"; do records+=("$TOOLCHAIN/env/conda-meta/$name"-[0-9]*.json); done
  mkdir -p "$folder"
  {
    install -D -m 644 "$TOOLCHAIN/env/share/doc/valijson/copyright" "$folder/valijson/copyright"
    echo "valijson, from Debian: BSD-2-Clause"
    install -D -m 644 -t "$folder/datasketches" "$TOOLCHAIN"/env/share/doc/datasketches/{LICENSE,NOTICE}
    echo "datasketches 4.1.0, from PyPI: Apache-2.0"
    realpath "${records[@]}" | sort -u | while read -r record; do conda_licence "$folder" "$record"; done
    {
      dpkg-query --search "${others[@]}" 2>/dev/null || true
      dpkg-query --show --showformat '${Package}\n' libc6 2>/dev/null || true # The image holds it too.
    } | cut -d: -f1 | sort -u | while read -r name; do debian_licence "$folder" "$name"; done
  } | sort >"$folder/INDEX"
}
