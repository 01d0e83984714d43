#include "worker/state/engines/damage.h"

#include <rocksdb/sst_file_reader.h>

#include <array>
#include <fstream>

#include "worker/state/engines/rocksdb_options.h"

namespace millrace::state {
namespace {

// No checksum covers this field of an ingested file, and RocksDB would refuse to open one in which it had changed.
bool has_own_sequence(const rocksdb::TableProperties& properties) {
  const auto found = properties.user_collected_properties.find("rocksdb.external_sst_file.global_seqno");
  return found != properties.user_collected_properties.end() &&
         found->second.find_first_not_of('\0') != std::string::npos;
}

}  // namespace

void DamageFlag::raise(const std::string& why) {
  const auto kept = why_.lock();
  if (raised_) return;
  *kept = why;
  raised_ = true;
}

void DamageFlag::throw_if_raised() const {
  if (raised_) throw StateDamaged(folder_, *why_.lock());
}

std::optional<std::string> find_damage(const std::filesystem::path& file) {
  if (file.extension() != ".sst") return std::nullopt;
  rocksdb::SstFileReader reader(options_for_checking());
  rocksdb::Status status = reader.Open(file.string());
  if (status.ok()) status = reader.VerifyChecksum();
  if (status.ok() && has_own_sequence(*reader.GetTableProperties())) return "its sequence number is not 0";
  if (status.ok()) return std::nullopt;
  if (is_unreadable(status)) return status.ToString();
  throw std::runtime_error("could not check " + file.string() + ": " + status.ToString());
}

// A MANIFEST is blocks of records. A record's header is a checksum u32, a length u16 (little-endian) and a type u8.
std::optional<std::string> find_manifest_damage(const std::filesystem::path& folder) {
  constexpr std::size_t kBlockBytes = 32768;
  constexpr std::size_t kHeaderBytes = 7;
  constexpr std::size_t kLastPlainType = 4;
  for (const auto& entry : std::filesystem::directory_iterator(folder)) {
    if (!entry.path().filename().string().starts_with("MANIFEST-")) continue;
    std::ifstream file(entry.path(), std::ios::binary);
    std::array<char, kBlockBytes> block{};
    const auto byte = [&](std::size_t at) -> std::size_t { return static_cast<unsigned char>(block.at(at)); };
    while (const auto size = static_cast<std::size_t>(file.read(block.data(), block.size()).gcount())) {
      for (std::size_t at = 0; at + kHeaderBytes <= size; at += kHeaderBytes + byte(at + 4) + (byte(at + 5) << 8U)) {
        if (byte(at + 6) > kLastPlainType) return entry.path().filename().string() + " has a record of no known type";
      }
    }
  }
  return std::nullopt;
}

}  // namespace millrace::state
