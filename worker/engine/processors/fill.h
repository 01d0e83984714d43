#pragma once

#include <memory>
#include <string>
#include <vector>

#include "worker/engine/processors/tables.h"

namespace millrace::processors {

struct Fill {
  std::string name;
  std::vector<TableView> tables;  // By port. A key's row comes from the first that has one.
  std::vector<StoreSpec> stores;  // Those behind the tables: key-value stores with one form of key.
};

// Has `step` take each row that the tables hold, once, as if it had just come. It does so in slices, and notes in the
// first store how far it has got, so that the note is committed with what the rows gave. Once the note says that it is
// done, the result is `step` itself.
std::unique_ptr<Processor> with_fill(Context& context, std::unique_ptr<Processor> step, const Fill& fill);

}  // namespace millrace::processors
