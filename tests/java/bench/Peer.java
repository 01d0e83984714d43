package bench;

import java.nio.file.Path;
import java.time.Duration;
import java.util.Map;
import java.util.Properties;
import org.apache.kafka.streams.CloseOptions;
import org.apache.kafka.streams.KafkaStreams;
import org.apache.kafka.streams.StreamsBuilder;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.errors.StreamsUncaughtExceptionHandler.StreamThreadExceptionResponse;
import peers.WarmUp;

/**
 * Runs one benchmark workload on Kafka Streams until it is signalled.
 *
 * <p>Arguments: WORKLOAD INPUT_PREFIX OUTPUT_TOPIC [SETTING=VALUE...]. The settings that must equal Millrace's come
 * from the caller; those here are tuning.
 *
 * <p>With the property bench.warmUp=SECONDS,INPUT_PREFIX, another app first runs the same workload on those inputs for
 * that long, so that the JVM has compiled it. Then WARMED_UP is printed.
 */
public final class Peer {
  /** Builds the same topology as the job of the same name in tests/bench. */
  interface Workload {
    void build(StreamsBuilder builder, String inputPrefix, String outputTopic);
  }

  private static final Map<String, Workload> WORKLOADS =
      Map.ofEntries(
          Map.entry("filter", Filter::build),
          Map.entry("word-count", Counts::words),
          Map.entry("many-keys", Counts::visits),
          Map.entry("tumbling", Tumbling::build),
          Map.entry("q5", Nexmark::hotItems),
          Map.entry("q11", Nexmark::sessions),
          Map.entry("table-join", Nexmark::offers),
          Map.entry("stream-join", Payments::build),
          Map.entry("avro", Filter::invoices),
          Map.entry("foreign-key-join", Customers::build),
          Map.entry("counted-accounts", Accounts::counted),
          Map.entry("looked-up-accounts", Accounts::lookedUp));

  public static void main(String[] arguments) throws Exception {
    Properties settings = tuning();
    for (int i = 3; i < arguments.length; i++) {
      String[] setting = arguments[i].split("=", 2);
      settings.put(setting[0], setting[1]);
    }
    Workload workload = WORKLOADS.get(arguments[0]);
    String warmUp = System.getProperty("bench.warmUp");
    if (warmUp != null) warmUp(workload, warmUp.split(","), arguments[2] + "-warm-up", settings);

    KafkaStreams streams = streams(workload, arguments[1], arguments[2], settings);
    // By default it stays in the group, and its tasks stand still until its session ends.
    CloseOptions leave =
        CloseOptions.timeout(Duration.ofSeconds(30))
            .withGroupMembershipOperation(CloseOptions.GroupMembershipOperation.LEAVE_GROUP);
    Runtime.getRuntime().addShutdownHook(new Thread(() -> streams.close(leave)));
    streams.start();
    String tasksFile = System.getProperty("bench.tasks");
    if (tasksFile != null) TaskReporter.reportWhileRunning(streams, Path.of(tasksFile));
  }

  private static KafkaStreams streams(Workload workload, String inputPrefix, String outputTopic, Properties settings) {
    StreamsBuilder builder = new StreamsBuilder();
    workload.build(builder, inputPrefix, outputTopic);
    KafkaStreams streams = new KafkaStreams(builder.build(settings), settings);
    streams.setUncaughtExceptionHandler(error -> StreamThreadExceptionResponse.SHUTDOWN_CLIENT);
    return streams;
  }

  private static void warmUp(Workload workload, String[] secondsAndPrefix, String outputTopic, Properties measured)
      throws InterruptedException {
    Properties settings = new Properties();
    settings.putAll(measured);
    settings.put(StreamsConfig.APPLICATION_ID_CONFIG, measured.get(StreamsConfig.APPLICATION_ID_CONFIG) + ".warm-up");
    try (KafkaStreams streams = streams(workload, secondsAndPrefix[1], outputTopic, settings)) {
      streams.start();
      Thread.sleep((long) (1000 * Double.parseDouble(secondsAndPrefix[0])));
    }
    WarmUp.finish();
  }

  private static Properties tuning() {
    Properties settings = new Properties();
    settings.put(StreamsConfig.TOPOLOGY_OPTIMIZATION_CONFIG, StreamsConfig.OPTIMIZE);
    // Holds every live aggregate, so that only a commit writes to RocksDB.
    settings.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 32 << 20);
    settings.put(StreamsConfig.ROCKSDB_CONFIG_SETTER_CLASS_CONFIG, BoundedRocksDb.class);
    settings.put(StreamsConfig.ENABLE_METRICS_PUSH_CONFIG, false);
    settings.put(StreamsConfig.consumerPrefix("enable.metrics.push"), false);
    settings.put(StreamsConfig.producerPrefix("enable.metrics.push"), false);
    settings.put(StreamsConfig.adminClientPrefix("enable.metrics.push"), false);
    settings.put(StreamsConfig.consumerPrefix("check.crcs"), true);
    // The kernel then sizes the sockets' buffers, and a fetch takes fewer calls than with 64 KiB.
    settings.put(StreamsConfig.consumerPrefix("receive.buffer.bytes"), -1);
    settings.put(StreamsConfig.producerPrefix("send.buffer.bytes"), -1);
    settings.put(StreamsConfig.consumerPrefix("max.poll.records"), 5000);
    settings.put(StreamsConfig.BUFFERED_RECORDS_PER_PARTITION_CONFIG, 10_000);
    settings.put(StreamsConfig.producerPrefix("batch.size"), 128 << 10);
    settings.put(StreamsConfig.producerPrefix("linger.ms"), 100);
    return settings;
  }
}
