#include "worker/plan/keying.h"

#include <fmt/format.h>

namespace millrace::topology {

void require_same_keys(const Origin& at, const Keying& mine, const Keying& theirs) {
  if (mine.unify(theirs)) return;
  throw BuildError(at,
                   fmt::format("keys written as {} would meet keys written as {}, in other partitions",
                               mine.format()->name(), theirs.format()->name()),
                   "give both the same key format, or re-key this flow first");
}

// Keys match by their bytes, and those of some formats change with the schema.
void require_fixed_keys(const Origin& at, const serde::Format& key_format) {
  if (key_format.key_equality() != serde::KeyEquality::kNeedsSchema) return;
  throw BuildError(
      at, fmt::format("keeps or repartitions records by {} keys whose schema is not fixed", key_format.traits().title),
      "give their source the `keySchema` that its producer uses, or re-key them first");
}

}  // namespace millrace::topology
