package flink;

import java.util.HashMap;
import java.util.Map;
import java.util.concurrent.CompletableFuture;
import java.util.concurrent.TimeUnit;
import java.util.concurrent.TimeoutException;
import java.util.function.Consumer;
import org.apache.flink.configuration.Configuration;
import org.apache.flink.runtime.jobgraph.JobGraph;
import org.apache.flink.runtime.jobmaster.JobResult;
import org.apache.flink.runtime.minicluster.MiniCluster;
import org.apache.flink.runtime.minicluster.MiniClusterConfiguration;
import org.apache.flink.streaming.api.environment.StreamExecutionEnvironment;
import peers.WarmUp;

/**
 * Runs one benchmark workload on Flink, in one slot, up to the end of its input. Then it prints FINISHED, and waits for
 * a signal.
 *
 * <p>Arguments: WORKLOAD BOOTSTRAP INPUT_PREFIX OUTPUT_TOPIC [SETTING=VALUE...]. The settings that the benchmark
 * chooses come from the caller; those here are tuning.
 *
 * <p>With the property bench.warmUp=SECONDS, other jobs first run the same workload for that long. WARMED_UP is printed
 * when only the job's submission is left, so that neither the cluster's start nor the job's planning is measured.
 */
public final class Peer {
  /** Each gives the same results as the job of the same name in tests/bench. */
  private static final Map<String, Consumer<Topics>> WORKLOADS =
      Map.of(
          "filter", Filter::build,
          "word-count", Counts::words,
          "many-keys", Counts::visits,
          "tumbling", Tumbling::build,
          "q5", HotItems::build,
          "q11", Sessions::build,
          "table-join", Offers::build,
          "stream-join", Payments::build,
          "avro", Filter::invoices,
          "foreign-key-join", Customers::build);

  private final String[] arguments;
  private final Configuration settings;
  private final MiniCluster cluster;

  private Peer(String[] arguments) {
    this.arguments = arguments;
    Map<String, String> named = tuning();
    for (int i = 4; i < arguments.length; i++) {
      String[] setting = arguments[i].split("=", 2);
      named.put(setting[0], setting[1]);
    }
    settings = Configuration.fromMap(named);
    cluster =
        new MiniCluster(
            new MiniClusterConfiguration.Builder()
                .setConfiguration(settings)
                .setCommonBindAddress("127.0.0.1")
                .setNumTaskManagers(1)
                .setNumSlotsPerTaskManager(1)
                .build());
  }

  public static void main(String[] arguments) throws InterruptedException {
    try {
      new Peer(arguments).run();
    } catch (Exception | LinkageError error) {
      error.printStackTrace();
      System.exit(1); // The cluster's threads would keep the JVM alive.
    }
    Thread.currentThread().join();
  }

  private void run() throws Exception {
    cluster.start();
    warmUp(Double.parseDouble(System.getProperty("bench.warmUp", "0")));
    JobGraph job = plan(arguments[3]);
    job.getVertices().forEach(chain -> System.out.println("chain: " + chain.getName()));
    WarmUp.finish();
    check(submit(job).get());
    System.out.println("FINISHED");
  }

  private void warmUp(double seconds) throws Exception {
    long end = System.nanoTime() + (long) (1e9 * seconds);
    while (System.nanoTime() < end) {
      JobGraph job = plan(arguments[3] + "-warm-up");
      CompletableFuture<JobResult> result = submit(job);
      try {
        check(result.get(end - System.nanoTime(), TimeUnit.NANOSECONDS));
      } catch (TimeoutException longEnough) {
        cluster.cancelJob(job.getJobID());
        result.get();
      }
    }
  }

  private JobGraph plan(String outputTopic) {
    StreamExecutionEnvironment environment = new StreamExecutionEnvironment(settings);
    WORKLOADS.get(arguments[0]).accept(new Topics(environment, arguments[1], arguments[2], outputTopic));
    return environment.getStreamGraph().getJobGraph();
  }

  private CompletableFuture<JobResult> submit(JobGraph job) throws Exception {
    cluster.submitJob(job).get();
    return cluster.requestJobResult(job.getJobID());
  }

  private static void check(JobResult result) throws Exception {
    result.toJobExecutionResult(Peer.class.getClassLoader());
  }

  private static Map<String, String> tuning() {
    Map<String, String> settings = new HashMap<>();
    settings.put("execution.runtime-mode", "STREAMING");
    settings.put("execution.checkpointing.mode", "EXACTLY_ONCE");
    settings.put("execution.checkpointing.incremental", "true");
    settings.put("restart-strategy.type", "none");
    settings.put("parallelism.default", "1");
    settings.put("pipeline.object-reuse", "true");
    settings.put("pipeline.generic-types", "false"); // So that a type that needs Kryo is an error.
    settings.put("pipeline.auto-watermark-interval", "50ms"); // A backlog covers much event time in 200 ms.
    settings.put("rest.bind-address", "127.0.0.1");
    settings.put("rest.bind-port", "0");
    settings.put("taskmanager.memory.managed.size", "512m");
    settings.put("state.backend.rocksdb.use-bloom-filter", "true");
    settings.put("state.backend.rocksdb.compression.per.level", "NO_COMPRESSION");
    settings.put("state.backend.rocksdb.timer-service.factory", "HEAP");
    settings.put("state.backend.rocksdb.options-factory", MemtableFilter.class.getName());
    return settings;
  }
}
