#include "worker/plan/lifetime.h"

#include <fmt/format.h>

#include <variant>

namespace millrace::topology {

Lifetime lifetime_of(const steps::Any& step) {
  const auto lifetime = [](const auto& typed) -> Lifetime {
    if constexpr (requires { typed.lifetime; }) return typed.lifetime;
    return {};
  };
  return std::visit(lifetime, step);
}

void give_lifetime(const Origin& at, const Lifetime& lifetime, bool has_windows, steps::Any& step) {
  if (!lifetime.is_set()) return;
  if (has_windows)
    refuse_lifetime(at, lifetime, "a table that has windows", "the window's `retention` says how long they stay");
  if (lifetime.ttl.value_or(1) < 1) throw BuildError(at, "its `ttl` is not above 0", "use 1ms or more");
  if (lifetime.history.value_or(0) < 0)
    throw BuildError(at, "its `history` is negative", "use a duration of 0 or more");
  const auto* aggregate = std::get_if<steps::Aggregate>(&step);
  if (lifetime.ttl && aggregate != nullptr && aggregate->input == steps::Aggregate::Input::kGroupedTable) {
    throw BuildError(at, "a grouped table's aggregate cannot expire, since its rows would still be subtracted from it",
                     "put the `ttl` on the table before the groupBy");
  }
  std::visit(
      [&](auto& typed) {
        if constexpr (requires { typed.lifetime; }) {
          typed.lifetime = lifetime;
        } else {
          refuse_lifetime(at, lifetime, "a suppression's buffer", "put it on the table before");
        }
      },
      step);
}

void refuse_lifetime(const Origin& at, const Lifetime& lifetime, std::string_view store, std::string_view remedy) {
  if (!lifetime.is_set()) return;
  throw BuildError(at, fmt::format("`{}` does not apply to {}", lifetime.ttl ? "ttl" : "history", store),
                   fmt::format("remove it; {}", remedy));
}

}  // namespace millrace::topology
