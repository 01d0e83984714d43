#pragma once

#include <atomic>
#include <cstddef>
#include <map>
#include <set>
#include <string>
#include <string_view>
#include <utility>

#include "worker/value/value.h"

namespace millrace::expr {

// Whether one place in an expression has ever found its field, on any thread.
class EverFound {
 public:
  EverFound() = default;
  EverFound(const EverFound& other) : found_(other.get()) {}
  EverFound& operator=(const EverFound&) = delete;

  [[nodiscard]] bool get() const { return found_.load(std::memory_order_relaxed); }
  // Only the first call writes, so threads do not contend.
  void set() const {
    if (!get()) found_.store(true, std::memory_order_relaxed);
  }

 private:
  mutable std::atomic<bool> found_ = false;
};

// The fields of records that expressions looked for. It need see only a sample of the evaluations: a field that any
// other has found does not count as missing. The expressions must outlive its last use.
class FieldNotes {
 public:
  static constexpr std::size_t kMaxFields = 1000;
  static constexpr std::size_t kMaxPathBytes = 256;

  // For the evaluator. `path` reads like `value.amount`, and `object` is where `name` was looked for.
  void note(const std::string& path, std::string_view name, const Value& object, const EverFound& place);
  void add(const FieldNotes& other);

  // A line for each field that was read but that no record had, by its path, with a likely spelling if there is one.
  [[nodiscard]] std::map<std::string, std::string> warnings() const;

 private:
  struct Use {
    std::set<const EverFound*> places;
    std::string similar;
  };
  std::map<std::string, Use> uses_;
};

// Where the current thread's expressions leave their notes, if anywhere.
extern thread_local constinit FieldNotes* field_notes;

// While one lives, the expressions on its thread leave their notes in `notes`, or nowhere for null.
class FieldWatcher {
 public:
  explicit FieldWatcher(FieldNotes* notes) : outer_(std::exchange(field_notes, notes)) {}
  ~FieldWatcher() { field_notes = outer_; }
  FieldWatcher(const FieldWatcher&) = delete;
  FieldWatcher& operator=(const FieldWatcher&) = delete;

 private:
  FieldNotes* outer_;
};

}  // namespace millrace::expr
