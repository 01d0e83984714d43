package policy;

import java.util.Map;
import java.util.Set;
import org.apache.kafka.common.errors.PolicyViolationException;
import org.apache.kafka.server.policy.AlterConfigPolicy;
import org.apache.kafka.server.policy.CreateTopicPolicy;

/**
 * Refuses topic settings as managed services do, without saying which. It applies to topics whose names start with
 * "managed". For "managed-capped" it also refuses unlimited retention, and for "managed-fixed" any cleanup.policy.
 */
public final class ManagedService implements CreateTopicPolicy, AlterConfigPolicy {
  private static final Set<String> EDITABLE =
      Set.of(
          "cleanup.policy",
          "compression.type",
          "max.message.bytes",
          "message.timestamp.after.max.ms",
          "message.timestamp.before.max.ms",
          "message.timestamp.type",
          "retention.bytes",
          "retention.ms");

  /** As an agent, the jar joins the broker's class path. */
  public static void premain(String arguments) {}

  @Override
  public void validate(CreateTopicPolicy.RequestMetadata request) {
    check(request.topic(), request.configs());
  }

  @Override
  public void validate(AlterConfigPolicy.RequestMetadata request) {
    check(request.resource().name(), request.configs());
  }

  private static void check(String topic, Map<String, String> settings) {
    if (!topic.startsWith("managed")) return;
    if (!EDITABLE.containsAll(settings.keySet())
        || (topic.startsWith("managed-capped") && "-1".equals(settings.get("retention.ms")))
        || (topic.startsWith("managed-fixed") && settings.containsKey("cleanup.policy"))) {
      throw new PolicyViolationException("not on this service");
    }
  }

  @Override
  public void configure(Map<String, ?> settings) {}

  @Override
  public void close() {}
}
