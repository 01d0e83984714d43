#include "worker/cli/parser/plugin_commands.h"

#include "worker/cli/kubectl/diff.h"
#include "worker/cli/parser/shared_options.h"

namespace millrace::cli {
namespace {

void add_cluster_flags(CLI::App& command, kubectl::ClusterFlags& flags) {
  command.add_option("-n,--namespace", flags.namespace_name, "The app's; by default the context's")->type_name("NAME");
  command.add_option("--context", flags.context, "Of the kubeconfig; by default its current one")->type_name("NAME");
  command.add_option("--kubeconfig", flags.kubeconfig, "By default as kubectl finds it")->type_name("FILE");
}

}  // namespace

void add_plugin_commands(CLI::App& app, PluginFlags& flags) {
  const auto add = [&](const char* name, const char* summary) -> CLI::App& {
    CLI::App& command = *app.add_subcommand(name, summary);
    command.add_option("APP", flags.app.name, "The StreamApp's name")->required();
    add_cluster_flags(command, flags.app.cluster);
    return command;
  };
  add_cluster_flags(app, flags.app.cluster);
  explain(app, std::string("The commands that need no cluster are those of `millrace`.\n") + kExitStatus,
          {"kubectl millrace status orders -n shop", "kubectl millrace query --help"});

  CLI::App& showing = add("status", kStatusSummary);
  add_status_flags(showing, flags.status);
  explain(showing, "", {"kubectl millrace status orders -n shop --watch", "kubectl millrace status orders -o json"});
  showing.callback([&] { kubectl::status(flags.app, flags.status); });

  CLI::App& comparing = *app.add_subcommand("diff", "Show what a manifest would do to the running app of its name");
  add_manifest(comparing, flags.manifest)->required();
  add_cluster_flags(comparing, flags.app.cluster);
  explain(comparing, kDiffNote, {"kubectl millrace diff app.yaml -n shop"});
  comparing.callback([&] { kubectl::diff(flags.manifest, flags.app.cluster); });

  CLI::App& querying = add("query", kQuerySummary);
  add_query_flags(querying, flags.query);
  explain(querying, kTimeNote,
          {"kubectl millrace query orders counts alice",
           "kubectl millrace query orders counts --from-key a --to-key m --limit 10",
           "kubectl millrace query orders by-region eu --from 2025-03-01T12:00:00Z"});
  querying.callback([&] { kubectl::query(flags.app, flags.query); });

  CLI::App& describing = add("describe", "Show a running app's topology, with each step's figures");
  describing.add_option("--format", flags.format, "By default text")->check(CLI::IsMember({"text", "mermaid"}));
  explain(describing, "", {"kubectl millrace describe orders --format mermaid"});
  describing.callback([&] { kubectl::describe(flags.app, flags.format); });

  CLI::App& tapping = add("tap", kTapSummary);
  add_tap_flags(tapping, flags.tap);
  explain(tapping, kTapNote, {"kubectl millrace tap orders revenue/filter --filter 'value.amount > 100' --limit 3"});
  tapping.callback([&] { kubectl::tap(flags.app, flags.tap); });

  CLI::App& skipping = add("skip", kSkipSummary);
  add_record_flags(skipping, flags.record);
  add_timeout(skipping, flags.skip_timeout);
  explain(skipping, std::string(kSkipNote) + " It leaves an Event.", {"kubectl millrace skip revenue orders 3 1042"});
  skipping.callback([&] { kubectl::skip(flags.app, flags.record, flags.skip_timeout); });

  CLI::App& taking = add("snapshot", "Have an app take a snapshot, and wait for it");
  add_take_flags(taking, flags.take);
  explain(taking, "It creates a StreamSnapshot, and without --keep or --consistent deletes that again.",
          {"kubectl millrace snapshot orders", "kubectl millrace snapshot orders --keep before-upgrade"});
  taking.callback([&] { kubectl::snapshot(flags.app, flags.take); });

  CLI::App& resetting = add("reset", "Delete an app's state, so that it reprocesses its input");
  CLI::Option* start = add_start(resetting, flags.reset.from);
  add_savepoint(resetting, flags.reset.from_snapshot, "Go back to this StreamSnapshot")->excludes(start);
  add_timeout(resetting, flags.reset.timeout);
  resetting.add_flag("--yes", flags.reset.yes, "Do not ask first; needed where there is no terminal");
  explain(resetting,
          "It sets spec.reprocess, and the operator stops the workers, resets the app and starts them again.",
          {"kubectl millrace reset orders -n shop", "kubectl millrace reset orders --from 2025-03-01T12:00:00Z --yes"});
  resetting.callback([&] { kubectl::reset(flags.app, flags.reset); });
}

}  // namespace millrace::cli
