#include "state-backup/manifest.h"

#include <fmt/format.h>

#include <algorithm>

#include "common/base/stored_json.h"
#include "state-backup/checksum.h"
#include "state-backup/file_json.h"

namespace millrace::backup {

using json = StoredJson;

// These member names are the stored format.
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(StoreState, name, definition, topic_id, offset, caught_up_at_ms)
NLOHMANN_DEFINE_TYPE_NON_INTRUSIVE(Manifest, id, task, taken_at_ms, labels, stores, files, uploaded_bytes, cluster_id)

namespace {

constexpr int kMaxDepth = 8;

void check_names(const Manifest& manifest) {
  std::set<std::string_view> names;
  for (const File& file : manifest.files) {
    if (!is_plain_name(file.name) || !is_plain_name(file.object)) {
      throw Error(fmt::format("it names the path {:?}, which could leave its folder",
                              (is_plain_name(file.name) ? file.object : file.name).substr(0, 200)));
    }
    if (!names.insert(file.name).second) throw Error(fmt::format("it names the file {} twice", file.name));
  }
}

}  // namespace

std::uint64_t Manifest::bytes() const {
  std::uint64_t sum = 0;
  for (const File& file : files) sum += file.bytes;
  return sum;
}

bool is_plain_name(std::string_view name) {
  constexpr std::size_t kLongest = 255;
  const auto is_plain = [](unsigned char c) {
    return (c < 0x80 && std::isalnum(c) != 0) || c == '.' || c == '-' || c == '_';
  };
  return name.size() <= kLongest && name.find_first_not_of('.') != std::string_view::npos &&
         std::all_of(name.begin(), name.end(), is_plain);
}

std::string encode_manifest(const Manifest& manifest) {
  json snapshot = manifest;
  if (manifest.files_checked) snapshot["files_checked"] = true;
  return encode_versioned({{"checksum", Checksum().add(compact(snapshot)).finish()}, {"snapshot", snapshot}},
                          kManifestFormat);
}

Manifest decode_manifest(std::string_view text) {
  try {
    const json whole = decode_versioned<NewerFormat>(text, kMaxDepth, kManifestFormat,
                                                     "it has the newer format {}, and this version reads up to {}");
    if (whole.at("format") != kManifestFormat) throw Error("it has no format that Millrace ever wrote");
    auto manifest = whole.at("snapshot").get<Manifest>();
    manifest.files_checked = whole.at("snapshot").value("files_checked", false);
    check_names(manifest);
    if (whole.at("checksum") != Checksum().add(compact(whole.at("snapshot"))).finish()) {
      throw Error("it does not match its checksum");
    }
    return manifest;
  } catch (const json::exception& error) {
    throw Error(fmt::format("it is damaged: {:.200}", error.what()));
  }
}

}  // namespace millrace::backup
