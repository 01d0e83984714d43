#pragma once

#include <cstdint>
#include <filesystem>
#include <functional>
#include <memory>

#include "state-backup/repository.h"
#include "worker/runtime/fetch/data_consumer.h"

namespace millrace::runtime {

// Copies the records that lie between sub-topologies at a cut, in files of about 64 MiB. It is for one thread.
class UnreadRecords {
 public:
  struct Files {
    std::function<std::filesystem::path()> next;
    std::function<void(const std::filesystem::path&)> take;  // Called with each file once it is whole.
    backup::Cancelled cancelled;
  };

  UnreadRecords(const Context& context, Wakeup& wakeup);

  // The committed records from `from` up to `to`. There is no file if there are none. Throws std::runtime_error.
  void copy(const kafka::Partition& partition, std::int64_t from, std::int64_t to, const Files& files);

 private:
  Wakeup& wakeup_;
  DataConsumer consumer_;
  std::unique_ptr<kafka::FetchQueue> queue_;
};

}  // namespace millrace::runtime
