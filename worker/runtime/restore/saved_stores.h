#pragma once

#include <filesystem>
#include <string>

#include "state-backup/savepoint.h"
#include "worker/state/checkpointer.h"
#include "worker/state/schema/store_definition.h"

// Between a task's stores and what a savepoint has of them.
namespace millrace::runtime {

backup::SavedStore to_saved(const state::StoreDefinition& store, const std::string& application_id);

// Enough to open the store's data. Throws backup::Error for a kind of store that this version lacks.
state::StoreDefinition to_definition(const backup::SavedStore& store);

// The name of the file that has a store's entries, if they are not in a database.
std::string rows_file(const std::string& storage_name);

void write_rows(const state::Checkpointer& state, std::size_t store, const std::filesystem::path& file);

// A task's seed is stored like a snapshot, as if of a task with this name. It has a file of rows for each store that
// has no changelog, and the app's generation as its label.
std::string seed_name(const std::string& task);

// The position of a store without a changelog, once it has been given its seed.
state::StorePosition seeded_position(const std::string& generation);

}  // namespace millrace::runtime
