package parity;

import static parity.Formats.MAPPER;

import com.fasterxml.jackson.databind.JsonNode;
import com.fasterxml.jackson.databind.node.ArrayNode;
import com.fasterxml.jackson.databind.node.ObjectNode;
import java.io.BufferedReader;
import java.io.IOException;
import java.io.InputStreamReader;
import java.nio.charset.StandardCharsets;
import java.util.Properties;
import org.apache.kafka.common.serialization.ByteArrayDeserializer;
import org.apache.kafka.common.serialization.Serde;
import org.apache.kafka.common.serialization.Serdes;
import org.apache.kafka.common.serialization.Serializer;
import org.apache.kafka.streams.StreamsConfig;
import org.apache.kafka.streams.TopologyTestDriver;
import org.apache.kafka.streams.kstream.Produced;
import org.apache.kafka.streams.state.BuiltInDslStoreSuppliers;
import org.apache.kafka.streams.state.DslKeyValueParams;
import org.apache.kafka.streams.state.KeyValueBytesStoreSupplier;
import org.apache.kafka.streams.test.TestRecord;

/**
 * Gives Kafka Streams' answers. Usage: Oracle STATE_DIRECTORY.
 *
 * <p>Each line of standard input is {"topology": flows, "input": records}. Each is answered by one line. That is
 * {"outputs": lists}, with what each input record set off in the shape that `millrace run` prints, or {"error": text}
 * where Kafka Streams threw.
 */
public final class Oracle {
  /** Every sink writes to this one topic, with its own name in the value, which keeps the order among sinks. */
  private static final String OUTPUTS = "outputs";

  /**
   * Window and session stores stay on RocksDB, the default, since those in memory expire entries at other moments.
   * Key-value stores behave alike on both, and are far cheaper in memory.
   */
  public static final class Stores extends BuiltInDslStoreSuppliers.RocksDBDslStoreSuppliers {
    @Override
    public KeyValueBytesStoreSupplier keyValueStore(DslKeyValueParams params) {
      return BuiltInDslStoreSuppliers.IN_MEMORY.keyValueStore(params);
    }
  }

  /** Counts the input records, of all cases. */
  static long inputNumber;

  private Oracle() {}

  public static void main(String[] arguments) throws IOException {
    Properties config = config(arguments[0]);
    BufferedReader requests = new BufferedReader(new InputStreamReader(System.in, StandardCharsets.UTF_8));
    for (String line = requests.readLine(); line != null; line = requests.readLine()) {
      System.out.write(MAPPER.writeValueAsBytes(answer(MAPPER.readTree(line), config)));
      System.out.println();
      System.out.flush();
    }
  }

  private static Properties config(String stateDirectory) {
    Properties config = new Properties();
    config.put(StreamsConfig.APPLICATION_ID_CONFIG, "parity");
    config.put(StreamsConfig.STATE_DIR_CONFIG, stateDirectory);
    config.put(StreamsConfig.STATESTORE_CACHE_MAX_BYTES_CONFIG, 0);
    config.put(StreamsConfig.DSL_STORE_SUPPLIERS_CLASS_CONFIG, Stores.class);
    config.put(StreamsConfig.DEFAULT_KEY_SERDE_CLASS_CONFIG, Serdes.StringSerde.class);
    config.put(StreamsConfig.DEFAULT_VALUE_SERDE_CLASS_CONFIG, Formats.Json.class);
    return config;
  }

  private static JsonNode answer(JsonNode request, Properties config) throws IOException {
    try {
      return MAPPER.createObjectNode().set("outputs", run(request, config));
    } catch (RuntimeException thrown) {
      Throwable cause = thrown;
      while (cause.getCause() != null) cause = cause.getCause();
      return MAPPER.createObjectNode().put("error", cause.toString());
    }
  }

  private static ArrayNode run(JsonNode request, Properties config) throws IOException {
    Translator translator = new Translator(request.get("topology"), Oracle::sink);
    ArrayNode outputs = MAPPER.createArrayNode();
    try (TopologyTestDriver driver = new TopologyTestDriver(translator.topology(), config)) {
      for (JsonNode record : request.get("input")) {
        ++inputNumber;
        String topic = record.get("topic").asText();
        driver.createInputTopic(topic, Formats.STRING.serializer(), translator.valuesOf(topic).serializer())
            .pipeInput(record.path("key").textValue(), MAPPER.treeToValue(record.get("value"), Object.class),
                record.get("timestamp").asLong());
        outputs.add(newOutputs(driver));
      }
    }
    return outputs;
  }

  private static ArrayNode newOutputs(TopologyTestDriver driver) throws IOException {
    ArrayNode outputs = MAPPER.createArrayNode();
    ByteArrayDeserializer bytes = new ByteArrayDeserializer();
    for (TestRecord<byte[], byte[]> record : driver.createOutputTopic(OUTPUTS, bytes, bytes).readRecordsToList()) {
      ObjectNode output = outputs.addObject();
      output.setAll((ObjectNode) MAPPER.readTree(record.key()));
      output.setAll((ObjectNode) MAPPER.readTree(record.value()));
      output.put("timestamp", record.timestamp());
    }
    return outputs;
  }

  private static void sink(Flow flow, String name) {
    Serializer<Object> keys = (topic, key) -> {
      Scope scope = new Scope(key, null);
      ObjectNode fields = MAPPER.createObjectNode().put("topic", name).putPOJO("key", scope.key);
      if (scope.window != null) {
        fields.putObject("window").put("start", scope.window.start()).put("end", scope.window.end());
      }
      return Formats.write(fields);
    };
    Serializer<Object> values = (topic, value) -> Formats.write(MAPPER.createObjectNode().putPOJO("value", value));
    flow.stream().to(OUTPUTS, Produced.with(writing(keys), writing(values)));
  }

  private static Serde<Object> writing(Serializer<Object> serializer) {
    return Serdes.serdeFrom(serializer, Formats.JSON.deserializer());
  }
}
