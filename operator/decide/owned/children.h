#pragma once

#include <optional>
#include <string>
#include <vector>

#include "operator/model/actions.h"
#include "operator/model/observed.h"
#include "operator/model/version.h"
#include "operator/resources/events.h"

// Finding an app's own objects among the observed ones, and the writes that keep them as they should be.
namespace millrace::op {

// Null when the app has none.
const Json* find_stateful_set(const Observed& observed);

// The id of the version that new pods would get.
std::string version_in_use(const Observed& observed);

// An earlier version, with the app's present number of workers. Empty when its ConfigMap is gone, or it may not run.
std::optional<Version> stored_version(const Observed& observed, const std::string& id);

// For an object that never changes. `existing` are the observed ones of its kind.
void create_once(Actions& actions, const Json& app, const Resource& resource, const std::vector<Json>& existing,
                 Json wanted);

void keep_up_to_date(Actions& actions, const Json& app, const Resource& resource, const std::vector<Json>& existing,
                     const Json& wanted);

void add_event(Actions& actions, const Observed& observed, const Event& event);

}  // namespace millrace::op
