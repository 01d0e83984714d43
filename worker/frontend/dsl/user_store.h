#pragma once

#include <exception>
#include <memory>

#include "worker/engine/user_context.h"
#include "worker/frontend/dsl/access.h"

namespace millrace::detail {

// A user's processor calls the engine, whose own exceptions (a failed disk, a lost transaction, a later step's failure)
// then pass through the user's code. This keeps them from being swallowed there, or blamed on the record.
class EngineFaults {
 public:
  template <typename Call>
  auto in_engine(const Call& call) {
    try {
      return call();
    } catch (const expr::ValueError&) {
      throw;
    } catch (...) {
      fault_ = std::current_exception();
      throw;
    }
  }

  // Code that has swallowed a fault works from a wrong idea of its stores.
  void throw_if_any() const {
    if (fault_) std::rethrow_exception(fault_);
  }

  template <typename Call>
  void in_user_code(const Call& call) {
    try {
      blaming_the_record(call);
    } catch (const expr::ValueError&) {
      if (!fault_) throw;
    }
    throw_if_any();
  }

 private:
  std::exception_ptr fault_;
};

struct StoreUse {
  topology::UserContext& context;
  const topology::StoreSpec& spec;
  bool writable;
  const Millis& now;  // The timestamp that writes get.
  EngineFaults& faults;
};

// Throws expr::ValueError if the store is of another kind.
std::unique_ptr<AnyStore> open_store(const StoreUse& use, Store::Kind kind);

topology::StoreSpec spec_of(const topology::Origin& at, const Store& store);

}  // namespace millrace::detail
