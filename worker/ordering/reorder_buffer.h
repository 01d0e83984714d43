#pragma once

#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "worker/engine/task_engine.h"
#include "worker/ordering/scratch_file.h"

namespace millrace::ordering {

using topology::InputRecord;
using topology::Place;

// The records of one partition that wait for the watermark, given back by their places. It is a merge of sorted runs,
// in memory or in a scratch file. Nothing here outlives the task: the topic still has each record.
class ReorderBuffer final : private topology::HeaderSource {
 public:
  explicit ReorderBuffer(std::filesystem::path scratch_folder);
  ReorderBuffer(const ReorderBuffer&) = delete;
  ReorderBuffer& operator=(const ReorderBuffer&) = delete;
  ~ReorderBuffer() override;

  // Copies the record. Offsets must rise. The other calls see it only after `seal`.
  void add(Millis time, const InputRecord& record);
  void seal();

  [[nodiscard]] bool empty() const { return runs_.empty(); }
  [[nodiscard]] std::uint64_t size() const { return size_; }
  // These four need a record. The first's bytes are valid until the buffer changes.
  [[nodiscard]] const Place& first_place() const { return runs_.front().place; }
  [[nodiscard]] const InputRecord& first();
  void pop();
  // No record has a lower offset, though this one may have gone.
  [[nodiscard]] std::int64_t lowest_offset() const;

  // What `spill` would free. Each run on disk takes a few KiB besides, and there are at most 17.
  [[nodiscard]] std::size_t memory_bytes() const { return memory_bytes_; }
  // Throws std::system_error, as `first` and `pop` may afterwards.
  void spill();

 private:
  class Run;
  struct Head {
    Place place;
    std::unique_ptr<Run> run;
  };
  struct Added {
    Place place;
    std::size_t at = 0;
    std::size_t bytes = 0;
  };

  static void push(std::vector<Head>& heap, std::unique_ptr<Run> run);
  void pop_from(std::vector<Head>& heap);
  [[nodiscard]] std::vector<Head> take_runs_to_merge();
  [[nodiscard]] std::span<const HeaderView> headers() override;

  std::filesystem::path scratch_folder_;
  std::optional<ScratchFile> file_;
  std::vector<Head> runs_;  // A heap, with the earliest place first.
  std::string added_bytes_;
  std::vector<Added> added_;
  std::uint64_t size_ = 0;
  std::size_t memory_bytes_ = 0;
  InputRecord first_;
  std::string_view packed_headers_;
  std::vector<HeaderView> headers_;
};

}  // namespace millrace::ordering
