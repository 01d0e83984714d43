#pragma once

#include <filesystem>
#include <memory>
#include <string>
#include <vector>

#include "worker/engine/task_engine.h"
#include "worker/ordering/scratch_file.h"

namespace millrace::runtime {

// Where a thread's inputs spill to. They share files, so that hundreds of them need few descriptors.
class SpillFiles {
 public:
  explicit SpillFiles(std::filesystem::path folder) : folder_(std::move(folder)) {}

  // The one to append to. It goes with its last user. Throws std::system_error.
  std::shared_ptr<ordering::ScratchFile> current();

 private:
  std::filesystem::path folder_;
  std::weak_ptr<ordering::ScratchFile> current_;
};

// Fetched records of one partition that wait on disk, in their order. Calls throw std::system_error.
class SpilledRecords final : private topology::HeaderSource {
 public:
  // Nothing else may spill to `files` until `seal`.
  explicit SpilledRecords(SpillFiles& files);
  ~SpilledRecords() override;
  SpilledRecords(const SpilledRecords&) = delete;
  SpilledRecords& operator=(const SpilledRecords&) = delete;

  void add(const topology::InputRecord& record);
  // After the last `add`, and before any call below.
  void seal();

  [[nodiscard]] bool empty() const { return next_ == end_; }
  // Valid until the next call of any kind.
  topology::InputRecord front();
  // Only after `front`.
  void pop();

  // Frees a large record's memory, and says whether it did: `front` must then read it again.
  bool unload();

 private:
  std::span<const HeaderView> headers() override;
  std::string_view load(std::size_t size);

  std::shared_ptr<ordering::ScratchFile> file_;
  std::int64_t start_;
  std::int64_t next_;  // Where the front record is.
  std::int64_t end_;
  std::string bytes_;  // Until `seal`, those yet to be written. Then the file's from `loaded_from_`.
  std::int64_t loaded_from_;
  std::size_t front_bytes_ = 0;
  std::string_view packed_headers_;
  std::vector<HeaderView> headers_;
};

}  // namespace millrace::runtime
