#include "worker/cli/parser/millrace_commands.h"

#include <map>

#include "worker/cli/parser/shared_options.h"

namespace millrace::cli {
namespace {

constexpr const char* kTokenNote = "It sends MILLRACE_TOKEN, if that is set.";

void add_param(CLI::App& command, ParamFlags& flags) {
  // Bound to a vector, CLI11 would take the manifest for one more value.
  command
      .add_option_function<std::string>(
          "--param", [&flags](const std::string& assignment) { flags.values.push_back(assignment); },
          "In place of an entry of spec.params; it may be repeated")
      ->type_name("NAME=VALUE")
      ->trigger_on_parse();
}

void add_params_and_secrets(CLI::App& command, ParamFlags& flags) {
  add_param(command, flags);
  command
      .add_option("--secrets-dir", flags.secrets_dir,
                  "Has a folder for each Secret of a param or a call; MILLRACE_PARAM_<name> also gives a secret param")
      ->type_name("DIR");
}

void add_offline_commands(CLI::App& app, MillraceFlags& flags, const Program& program) {
  CLI::App& checking = *app.add_subcommand("validate", "Check a manifest, offline");
  add_manifest(checking, flags.manifest)->required();
  add_param(checking, flags.params);
  explain(checking, "Each problem is a line with the file, line, field and remedy.",
          {"millrace validate app.yaml", "kubectl get streamapp orders -o yaml | millrace validate -"});
  checking.callback([&] { validate(flags.manifest, flags.params, program); });

  CLI::App& describing = *app.add_subcommand("describe", "Show an app's sub-topologies, stores and internal topics");
  CLI::Option* const described = add_manifest(describing, flags.manifest);
  describing.add_option("--worker", flags.address, "In place of APP.yaml: a running app, with each step's figures")
      ->type_name("H:P")
      ->excludes(described);
  describing.add_option("--format", flags.format, "By default text")->check(CLI::IsMember({"text", "mermaid"}));
  explain(describing, "",
          {"millrace describe app.yaml", "millrace describe app.yaml --format mermaid",
           "millrace describe --worker 127.0.0.1:8080"});
  describing.callback([&] {
    if (flags.address.empty()) return describe(flags.manifest, flags.format == "mermaid", program);
    WorkerClient worker(WorkerClient::from_flag(flags.address));
    describe_running(worker, flags.format);
  });

  CLI::App& comparing = *app.add_subcommand("diff", "Show what a change does to each store and to the workers");
  comparing.add_option("OLD.yaml", flags.diff.before, "The manifest that runs, or a worker's /v1/status")
      ->type_name("FILE")
      ->required();
  comparing.add_option("NEW.yaml", flags.diff.after, "The manifest that is to follow it")
      ->type_name("FILE")
      ->required();
  explain(comparing, kDiffNote,
          {"millrace diff old.yaml app.yaml", "git show HEAD:app.yaml | millrace diff - app.yaml"});
  comparing.callback([&] { diff(flags.diff, program); });

  // For the help alone: see `try_eval`.
  CLI::App& evaluating = *app.add_subcommand("eval", "Print a CEL expression's result as JSON");
  evaluating.add_option("EXPR", "The expression; put -- before one that starts with --")->required();
  evaluating.add_option("--value", "What `value` stands for")->type_name("JSON");
  evaluating.add_option("--param", "What params.NAME stands for: JSON, or else a string")->type_name("NAME=VALUE");
  explain(evaluating, "", {R"(millrace eval --value '{"amount": 12}' 'value.amount * 2')"});
  evaluating.callback(
      [] { throw UsageError("write: millrace eval [--value JSON] [--param NAME=VALUE]... [--] EXPR"); });
}

void add_run(CLI::App& app, RunFlags& flags, const Program& program) {
  CLI::App& command = *app.add_subcommand("run", "Run an app on records from a file, with no broker");
  add_manifest(command, flags.manifest)->required(!program.build);
  command.add_option("--input", flags.input, "JSON Lines; - is standard input")->type_name("FILE")->required();
  static const std::map<std::string, InputFormat> kFormats = {
      {"records", InputFormat::kRecords}, {"values", InputFormat::kValues}, {"kcat", InputFormat::kKcat}};
  command
      .add_option_function<std::string>(
          "--input-format", [&flags](const std::string& name) { flags.input_format = kFormats.at(name); },
          "Whole records, bare values or the output of kcat -J; by default as the first line shows")
      ->check(CLI::IsMember({"records", "values", "kcat"}));
  command.add_option("--topic", flags.topic, "The topic of every input record")->type_name("NAME");
  command.add_option("--answers", flags.answers, "Canned answers for call steps, as JSON Lines")->type_name("FILE");
  add_params_and_secrets(command, flags.params);
  command.add_flag("--drain", flags.drain, "Close every window at the end of the input");
  CLI::Option* seed = command.add_option("--commit-seed", flags.commit_seed,
                                         "Merge updates as workers do, committing at random points");
  command.add_flag("--restarts", flags.restarts, "Also restore from the changelogs after some of those commits")
      ->needs(seed);
  explain(command, R"(An input line: {"topic": "orders", "key": "a", "value": {"amount": 12}, "timestamp": 1000})",
          {"millrace run app.yaml --input orders.jsonl", "millrace run app.yaml --input - --drain < orders.jsonl"});
  command.callback([&] { run(flags, program); });
}

void add_test(CLI::App& app, TestFlags& flags, const Program& program) {
  CLI::App& command = *app.add_subcommand("test", "Run folders of input and expected output, with no broker");
  command.add_option("FOLDER", flags.folders, "A test, or a folder with tests anywhere below it")->required();
  command.add_flag("--update", flags.update, "Write each test's output to its expected.jsonl");
  command.add_option("--junit", flags.junit, "Also write the results as JUnit XML")->type_name("FILE");
  explain(command, "A test is a folder with input.jsonl and expected.jsonl, and app.yaml there or above it.",
          {"millrace test tests", "millrace test tests/refunds --update", "millrace test tests --junit report.xml"});
  command.callback([&] { test(flags, program); });
}

void add_connection(CLI::App& command, ConnectionFlags& flags, std::string& termination_log) {
  const auto add = [&](const char* name, std::string& text, const char* type, const char* help) {
    return command.add_option(name, text, help)->type_name(type);
  };
  add("--bootstrap-servers", flags.bootstrap_servers, "H:P", "In place of spec.kafka.bootstrapServers");
  command.add_flag("--kafka-tls", flags.tls, "Use TLS, trusting the system's authorities");
  add("--kafka-tls-dir", flags.tls_dir, "DIR", "Use TLS, with the ca.crt there, and any client certificate and key");
  add("--kafka-ca-dir", flags.ca_dir, "DIR", "Use TLS, with the ca.crt there in place of any other");
  add("--kafka-sasl-mechanism", flags.sasl_mechanism, "NAME", "In place of spec.kafka.sasl.mechanism")
      ->check(CLI::IsMember({"PLAIN", "SCRAM-SHA-256", "SCRAM-SHA-512"}));
  add("--kafka-sasl-dir", flags.sasl_dir, "DIR",
      "Has the files of sasl.secretName; by default MILLRACE_KAFKA_USERNAME and MILLRACE_KAFKA_PASSWORD are used");
  add("--kafka-token-file", flags.token_file, "FILE",
      "Has the token for an oauth without tokenUrl, or for aws.roleArn");
  add("--termination-log", termination_log, "FILE", "Also gets the message of a failure");
}

void add_policy(CLI::App& command, ConnectionFlags& flags) {
  command.add_option("--policy", flags.policy, "Refuse topics that it does not allow")->type_name("FILE");
}

CLI::Option* add_loading(CLI::App& command, RewindFlags& flags, const char* help) {
  CLI::Option* savepoint = add_savepoint(command, flags.savepoint, help);
  const auto add = [&](const char* name, std::string& text, const char* type, const char* about) {
    command.add_option(name, text, about)->type_name(type)->needs(savepoint);
  };
  add("--state-dir", flags.state_dir, "DIR", "Where the savepoint is downloaded to; by default millrace-state");
  add("--disk-limit", flags.disk_limit, "SIZE", "How much of it to download at a time; by default 4Gi");
  add("--listen", flags.listen, "H:P", "Also tell of the progress there, at /v1/snapshots");
  command.add_flag("--check", flags.check, "Only tell whether it would be refused; the app may be running")
      ->needs(savepoint);
  return savepoint;
}

void add_maintenance(CLI::App& app, MillraceFlags& all, const Program& program) {
  MaintenanceFlags& flags = all.maintenance;
  CLI::App& resetting = *app.add_subcommand("reset", "Delete a stopped app's state, so that it reprocesses its input");
  CLI::App& cleaning = *app.add_subcommand("cleanup", "Delete a stopped app's own topics, offsets and snapshots");
  CLI::App& cloning = *app.add_subcommand("clone", "Give a new app the state and offsets of another's savepoint");
  CLI::Option* start = add_start(resetting, flags.from);
  add_loading(resetting, all.rewind, "Go back to this savepoint of the app")->excludes(start);
  cloning.add_option("--from-app", all.rewind.source, "The applicationId that it was taken of")
      ->type_name("ID")
      ->required();
  add_loading(cloning, all.rewind, "The savepoint")->required();
  add_policy(cloning, flags.connection);
  resetting.add_option("--id", flags.id, "Do nothing if the last finished reset had this id")->type_name("ID");
  add_policy(resetting, flags.connection);
  for (CLI::App* command : {&resetting, &cleaning, &cloning}) {
    add_manifest(*command, flags.manifest)->required();
    command->add_option("--wait", flags.wait, "For workers to leave; by default it refuses at once")
        ->type_name("DURATION");
    add_connection(*command, flags.connection, all.termination_log);
    if (command != &cloning) command->add_flag("--yes", flags.yes, "Do not ask first, as it does on a terminal");
  }
  const std::string notes = "Inputs and outputs are left as they are. If it is interrupted, run it again.";
  explain(resetting, notes + "\nFor an app that the operator runs, use `kubectl millrace reset`.",
          {"millrace reset app.yaml", "millrace reset app.yaml --from 2025-03-01T12:00:00Z --wait 1m",
           "millrace reset app.yaml --from-snapshot before-upgrade"});
  explain(cloning,
          "The new app needs outputs of its own, and the same spec.snapshots.url.\nIf it is interrupted, run it again.",
          {"millrace clone trial.yaml --from-app shop.orders --from-snapshot before-upgrade"});
  cloning.callback([&] { clone(flags, all.rewind, program); });
  explain(cleaning, notes, {"millrace cleanup app.yaml --bootstrap-servers localhost:9092"});
  resetting.callback(
      [&] { all.rewind.savepoint.empty() ? reset(flags, program) : rewind(flags, all.rewind, program); });
  cleaning.callback([&] { clean_up(flags); });
}

void add_worker(CLI::App& app, MillraceFlags& all, const Program& program) {
  WorkerFlags& flags = all.worker;
  CLI::App& command = *app.add_subcommand("worker", "Run one worker of an app against Kafka");
  const auto add = [&](const char* name, std::string& text, const char* type, const char* help) {
    command.add_option(name, text, help)->type_name(type);
  };
  add_manifest(command, flags.manifest)->required();
  add_connection(command, flags.connection, all.termination_log);
  add_policy(command, flags.connection);
  add_params_and_secrets(command, flags.params);
  add("--schema-registry-dir", flags.registry.dir, "DIR",
      "Has the files of schemaRegistry.secretName; by default "
      "MILLRACE_SCHEMA_REGISTRY_USERNAME and MILLRACE_SCHEMA_REGISTRY_PASSWORD are used");
  add("--schema-registry-token-file", flags.registry.token_file, "FILE", "Has the token for an oauth without tokenUrl");
  add("--state-dir", flags.state_dir, "DIR", "Where state is kept; by default millrace-state/<name>");
  add("--listen", flags.listen, "H:P", "For health, metrics and queries; by default a free port of 127.0.0.1");
  add("--advertise", flags.advertise, "H:P", "Where other workers reach this one; by default as --listen");
  add("--name", flags.name, "NAME", "Unique among the app's workers; by default the host's name");
  command.add_option("--threads", flags.threads, "In place of spec.threads")->check(CLI::Range(1, spec::kMaxThreads));
  command.add_option("--standbys", flags.standbys, "In place of spec.standby.minReplicas")
      ->check(CLI::Range(0, spec::kMaxStandbys));
  add("--memory-limit", flags.memory_limit, "SIZE",
      "Sizes caches and buffers, as in 512Mi; by default the container's limit");
  add("--node", flags.node, "NAME", "Standbys are kept off their owner's node, where possible");
  add("--zone", flags.zone, "NAME", "And off its zone. It is also the consumers' client.rack");
  add("--drain-timeout", flags.drain_timeout, "DURATION", "How long a stop waits for successors; by default 25s");
  command.add_flag("--finish", flags.finish, "Read no new input; empty a stopped app's repartition topics, and exit");
  command.add_flag("--check", flags.check, "Only tell whether this version would be refused; the app may be running")
      ->excludes("--finish");
  explain(command,
          "SIGTERM or SIGINT hands the worker's tasks over and ends it; a second signal ends it at once.\n"
          "With MILLRACE_TOKEN set, the routes under /v1 need that bearer token.",
          {"millrace worker app.yaml --bootstrap-servers localhost:9092 --name a --listen 127.0.0.1:8080"});
  command.callback([&] { worker(flags, program); });
}

void add_address(CLI::App& command, std::string& address) {
  command.add_option("--worker", address, "The --listen address of any of the app's workers")
      ->type_name("H:P")
      ->required();
}

void add_snapshot(CLI::App& app, MillraceFlags& flags) {
  const char* const keys_note =
      "The store's keys come from AWS_ACCESS_KEY_ID and AWS_SECRET_ACCESS_KEY, or AZURE_STORAGE_KEY.";
  CLI::App& command = *app.add_subcommand("snapshot", "List, take and verify an app's snapshots and savepoints");
  command.require_subcommand(1);
  explain(command, "", {"millrace snapshot list app.yaml", "millrace snapshot take --help"});

  CLI::App& listing = *command.add_subcommand("list", "Show what the object store holds");
  add_manifest(listing, flags.manifest)->required();
  explain(listing, keys_note, {"millrace snapshot list app.yaml"});
  listing.callback([&] { list_snapshots(flags.manifest); });

  CLI::App& verifying = *command.add_subcommand("verify", "Read every snapshot, and check it");
  add_manifest(verifying, flags.manifest)->required();
  explain(verifying, keys_note, {"millrace snapshot verify app.yaml"});
  verifying.callback([&] { verify_snapshots(flags.manifest); });

  CLI::App& taking = *command.add_subcommand("take", "Have a running app take a snapshot, and wait for it");
  add_address(taking, flags.address);
  add_take_flags(taking, flags.take);
  explain(taking, kTokenNote,
          {"millrace snapshot take --worker 127.0.0.1:8080",
           "millrace snapshot take --worker 127.0.0.1:8080 --consistent --keep before-upgrade"});
  taking.callback([&] { take_snapshot(flags.address, flags.take); });

  CLI::App& deleting = *command.add_subcommand("delete", "Remove a savepoint from the object store");
  add_manifest(deleting, flags.manifest)->required();
  deleting.add_option("NAME", flags.take.name, "The savepoint's")->required();
  deleting.add_option("--worker", flags.address, "If the app runs: any of its workers, so that it forgets the name")
      ->type_name("H:P");
  explain(deleting, keys_note, {"millrace snapshot delete app.yaml before-upgrade --worker 127.0.0.1:8080"});
  deleting.callback([&] { delete_savepoint(flags.manifest, flags.take.name, flags.address); });
}

void add_status_and_query(CLI::App& app, MillraceFlags& flags) {
  const std::string notes = std::string(kTokenNote) + " In a cluster, `kubectl millrace` finds the app by name.";
  CLI::App& showing = *app.add_subcommand("status", kStatusSummary);
  add_address(showing, flags.address);
  add_status_flags(showing, flags.status);
  explain(showing, notes,
          {"millrace status --worker 127.0.0.1:8080 --watch", "millrace status --worker 127.0.0.1:8080 -o json"});
  showing.callback([&] {
    WorkerClient worker(WorkerClient::from_flag(flags.address));
    show_status(flags.status, [&] { return fetch_status(worker); });
  });

  CLI::App& querying = *app.add_subcommand("query", kQuerySummary);
  add_address(querying, flags.address);
  add_query_flags(querying, flags.query);
  explain(querying, kTimeNote + ("\n" + notes),
          {"millrace query --worker 127.0.0.1:8080 counts alice",
           "millrace query --worker 127.0.0.1:8080 counts --from-key a --to-key m --limit 10",
           "millrace query --worker 127.0.0.1:8080 by-region eu --from 2025-03-01T12:00:00Z"});
  querying.callback([&] {
    WorkerClient worker(WorkerClient::from_flag(flags.address));
    print_rows(worker, query_path(flags.query), flags.query.limit);
  });
}

void add_tap_and_skip(CLI::App& app, MillraceFlags& flags, const Program& program) {
  CLI::App& tapping = *app.add_subcommand("tap", kTapSummary);
  add_address(tapping, flags.address);
  add_tap_flags(tapping, flags.tap);
  explain(tapping, std::string(kTapNote) + "\n" + kTokenNote,
          {"millrace tap --worker 127.0.0.1:8080 orders/filter",
           "millrace tap --worker 127.0.0.1:8080 orders/stream --filter 'value.amount > 100' --limit 3"});
  tapping.callback([&] {
    check_tap_flags(flags.tap);
    WorkerClient worker(WorkerClient::from_flag(flags.address));
    tap(worker, flags.tap);
  });

  CLI::App& skipping = *app.add_subcommand("skip", kSkipSummary);
  add_record_flags(skipping, flags.skip.record);
  skipping.add_option("--app", flags.skip.manifest, "The StreamApp manifest")->type_name("FILE")->required();
  add_connection(skipping, flags.skip.connection, flags.termination_log);
  add_policy(skipping, flags.skip.connection);
  explain(skipping, std::string(kSkipNote) + "\nFor an app that the operator runs, use `kubectl millrace skip`.",
          {"millrace skip orders 3 1042 --app app.yaml"});
  skipping.callback([&] { skip(flags.skip, program); });
}

}  // namespace

void add_millrace_commands(CLI::App& app, MillraceFlags& flags, const Program& program) {
  add_offline_commands(app, flags, program);
  add_run(app, flags.run, program);
  add_test(app, flags.test, program);
  add_worker(app, flags, program);
  add_status_and_query(app, flags);
  add_tap_and_skip(app, flags, program);
  add_snapshot(app, flags);
  add_maintenance(app, flags, program);
  explain(app, kExitStatus, {"millrace validate app.yaml", "millrace worker app.yaml", "millrace status --help"});
}

}  // namespace millrace::cli
