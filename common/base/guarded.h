#pragma once

#include <mutex>

namespace millrace {

// A value that can be reached only under its mutex: `guarded.lock()->field`.
template <typename T>
class Guarded {
 public:
  template <typename Value>
  class Access {
   public:
    Access(std::mutex& mutex, Value& value) : lock_(mutex), value_(value) {}
    Value* operator->() const { return &value_; }
    Value& operator*() const { return value_; }

   private:
    std::scoped_lock<std::mutex> lock_;
    Value& value_;
  };

  Access<T> lock() { return {mutex_, value_}; }
  Access<const T> lock() const { return {mutex_, value_}; }

 private:
  mutable std::mutex mutex_;
  T value_{};
};

}  // namespace millrace
