#include "worker/state/damage.h"

#include <rocksdb/sst_file_reader.h>

#include "worker/state/rocksdb_options.h"

namespace millrace::state {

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
  if (status.ok()) return std::nullopt;
  if (is_unreadable(status)) return status.ToString();
  throw std::runtime_error("could not check " + file.string() + ": " + status.ToString());
}

}  // namespace millrace::state
