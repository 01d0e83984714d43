#pragma once

#include <string>
#include <string_view>

#include "worker/plan/steps.h"

// What `ttl` and `history` add to a table.
namespace millrace::topology {

// The stores beside that of the rows.
inline std::string expiry_store_of(std::string_view rows) { return std::string(rows) + "-expiry"; }
inline std::string history_store_of(std::string_view rows) { return std::string(rows) + "-history"; }

// Not set for a step that yields no table.
Lifetime lifetime_of(const steps::Any& step);

// Gives it to a step that yields a table. Throws BuildError where it can have no meaning.
void give_lifetime(const Origin& at, const Lifetime& lifetime, bool has_windows, steps::Any& step);

// For any other store. Throws BuildError if it is set. `remedy` follows the advice to remove it.
void refuse_lifetime(const Origin& at, const Lifetime& lifetime, std::string_view store, std::string_view remedy);

}  // namespace millrace::topology
