#pragma once

#include <cstddef>
#include <cstdint>
#include <filesystem>
#include <functional>
#include <map>
#include <memory>
#include <random>
#include <string>
#include <vector>

#include "worker/runtime/restore/state_folder.h"
#include "worker/state/engines/byte_store.h"

namespace millrace::fakes {

// A worker's disk in memory. It outlasts the processes that use it, one after another.
class MemoryDisk {
 public:
  // What one store has been told to write, in order.
  struct Journal {
    std::vector<std::function<void(state::ByteStore&)>> writes;
    std::vector<std::size_t> commits{0};  // How many writes each covers. Those before the first are safe on the disk.
  };

  // For one process. The disk must outlive it.
  [[nodiscard]] std::unique_ptr<runtime::StateFolder> mount();

  // Each store goes back to one of its commits since it was last persisted, and what is mounted writes no more.
  void crash(std::mt19937_64& random);
  // The same, but nothing is left.
  void lose() { copies_ = std::make_shared<Copies>(); }

  [[nodiscard]] bool empty() const { return copies_->empty(); }

 private:
  class Folder;
  using Copies = std::map<std::filesystem::path, std::map<std::string, Journal>>;  // By folder, then by store.

  std::shared_ptr<Copies> copies_ = std::make_shared<Copies>();
};

}  // namespace millrace::fakes
