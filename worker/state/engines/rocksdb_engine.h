#pragma once

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "worker/state/engines/byte_store.h"
#include "worker/state/engines/resources.h"

namespace millrace::state {

class DamageFlag;

// One task's database. It closes with the last of its engines, and forgets what was not persisted.
struct RocksDbEngines {
  // They share one batch, so the first `commit` writes what all of them were given.
  std::vector<std::unique_ptr<ByteStore>> engines;

  // As Checkpointer::write, but gives each engine's summary in the copy, or an empty string where it has none. It does
  // not keep the database open.
  std::function<std::vector<std::string>(const std::string& folder)> checkpoint;

  // As Checkpointer::flush, and then as Checkpointer::freeze unless `folder` is empty.
  std::function<void(const std::string& folder)> freeze;

  // Whatever meets damage raises it, and throws StateDamaged unless it runs in the background.
  std::shared_ptr<DamageFlag> damage;
};

// Gives an engine per name, and drops data under any other name. Throws StateDamaged for files that it cannot use.
RocksDbEngines open_rocksdb(const Resources& resources, const std::string& folder,
                            const std::vector<std::string>& names);

// Removes the database's files from `folder`, if it has any.
void destroy_rocksdb(const std::string& folder);

}  // namespace millrace::state
