#pragma once

#include <memory>
#include <utility>

#include "common/base/guarded.h"

namespace millrace {

// A value that one thread writes and any thread reads. A reader gets an immutable copy, which stays valid for as long
// as it is held, so neither side waits for the other's work. The right to write may pass to another thread through a
// Mailbox. Each write allocates, so it is for a few times a second, never for each record.
template <typename T>
class Published {
 public:
  Published() : Published(T()) {}
  explicit Published(T first) { set(std::move(first)); }

  // Never null. The pointer differs from an earlier one that is still held if, and only if, there has been a write.
  [[nodiscard]] std::shared_ptr<const T> get() const { return *value_.lock(); }

  void set(T value) {
    std::shared_ptr<const T> next = std::make_shared<const T>(std::move(value));
    value_.lock()->swap(next);  // The old value is freed outside the lock.
  }

  // Publishes a copy that `change` has edited.
  template <typename Change>
  void update(Change change) {
    T next = *get();
    change(next);
    set(std::move(next));
  }

 private:
  Guarded<std::shared_ptr<const T>> value_;
};

}  // namespace millrace
