package parity;

import com.fasterxml.jackson.databind.JsonNode;
import java.util.Arrays;
import java.util.HashMap;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;
import java.util.Objects;
import java.util.function.Function;

/**
 * A Java function for each CEL text that the compared topologies use, so that no CEL engine stands on this side.
 * Where the CEL fails on a null, the function throws NullPointerException. tests/parity/catalogue.py picks from these.
 */
final class Catalogue {
  interface Expression extends Function<Scope, Object> {}

  private static final int TRACE_LENGTH = 40;
  private static final Map<String, Expression> BY_TEXT = new HashMap<>();

  static {
    addVariables();
    addPredicates();
    addKeys();
    addMappers();
    addAggregators();
    addJoiners();
    addThoseOfKafkaStreamsTests();
  }

  private Catalogue() {}

  static Expression find(JsonNode text) {
    Expression found = BY_TEXT.get(text.asText());
    if (found == null) throw new UnsupportedOperationException("no Java function for the expression " + text);
    return found;
  }

  private static void add(String text, Expression function) {
    BY_TEXT.put(text, function);
  }

  private static void addVariables() {
    add("key", s -> s.key);
    add("value", s -> s.value);
    add("acc", s -> s.acc);
    add("left", s -> s.left);
    add("right", s -> s.right);
    add("item", s -> s.item);
    add("value.g", s -> field(s.value, "g"));
    add("value.n", s -> number(s.value));
    add("value.t", s -> field(s.value, "t"));
    add("timestamp + 3", s -> s.timestamp + 3);
    add("timestamp / 4 * 4", s -> s.timestamp / 4 * 4);
    add("value == null ? timestamp : timestamp + value.n", s -> s.timestamp + (s.value == null ? 0 : number(s.value)));
  }

  private static void addPredicates() {
    add("key != 'b'", s -> !"b".equals(s.key));
    add("value != null", s -> s.value != null);
    add("key != null", s -> s.key != null);
    add("window.start % 3 != 1", s -> s.window.start() % 3 != 1);
    add("string(value) != '0'", s -> !text(s.value).equals("0"));
    add("string(value).contains('1')", s -> text(s.value).contains("1"));
    add("size(string(value)) % 3 != 0", s -> text(s.value).length() % 3 != 0);
    add("value == null || !string(value).endsWith('2')", s -> s.value == null || !text(s.value).endsWith("2"));
    add("value.n % 3 != 0", s -> number(s.value) % 3 != 0);
    add("value == null || value.g != 'a'", s -> s.value == null || !"a".equals(field(s.value, "g")));
  }

  private static void addKeys() {
    add("'a'", s -> "a");
    add("key == 'a' ? 'b' : 'a'", s -> "a".equals(s.key) ? "b" : "a");
    add("window.start % 2 == 0 ? key : 'ab'", s -> s.window.start() % 2 == 0 ? s.key : "ab");
    add("['a', 'b', 'ab'][size(string(value)) % 3]", s -> List.of("a", "b", "ab").get(text(s.value).length() % 3));
    add("string(value).endsWith('1') ? 'b' : string(value).endsWith('2') ? null : 'a'",
        s -> text(s.value).endsWith("1") ? "b" : text(s.value).endsWith("2") ? null : "a");
    add("value.n % 2", s -> number(s.value) % 2);
  }

  private static void addMappers() {
    add("string(value) + 'x'", s -> text(s.value) + "x");
    add("size(string(value))", s -> (long) text(s.value).length());
    add("string(value).endsWith('3') ? null : value", s -> text(s.value).endsWith("3") ? null : s.value);
    add("value == null ? 'none' : value", s -> s.value == null ? "none" : s.value);
    add("string(value) + '@' + string(window.end)", s -> text(s.value) + "@" + s.window.end());
    add("{'g': key == 'a' ? 'b' : 'a', 'n': size(string(value)), 't': string(value)}",
        s -> Map.of("g", "a".equals(s.key) ? "b" : "a", "n", (long) text(s.value).length(), "t", text(s.value)));
    add("value.n == 4 ? null : value", s -> number(s.value) == 4 ? null : s.value);
    add("value.n + 1", s -> number(s.value) + 1);
    add("value.t + 's'", s -> text(field(s.value, "t")) + "s");
    add("[value, null]", s -> Arrays.asList(s.value, null));
    add("[value, string(value) + 'y']", s -> List.of(s.value, text(s.value) + "y"));
    add("string(value).endsWith('1') ? [] : [value]", s -> text(s.value).endsWith("1") ? List.of() : List.of(s.value));
    add("value.n > 5 ? [value, value] : [value]",
        s -> number(s.value) > 5 ? List.of(s.value, s.value) : List.of(s.value));
    add("['b', 'a']", s -> List.of("b", "a"));
  }

  private static void addAggregators() {
    add("0", s -> 0L);
    add("'0'", s -> "0");
    for (String sign : List.of("+", "-")) {
      add(trace("string(acc) + '" + sign + "' + (value == null ? '_' : string(value))"),
          s -> tail(text(s.acc) + sign + textOr("_", s.value)));
    }
    add(trace("string(left) + '|' + string(right)"), s -> tail(text(s.left) + "|" + text(s.right)));
    add("acc + (value == null ? 100 : value.n)", s -> (Long) s.acc + (s.value == null ? 100 : number(s.value)));
    add("acc - value.n", s -> (Long) s.acc - number(s.value));
    add("acc >= 2 ? null : acc + 1", s -> (Long) s.acc >= 2 ? null : (Object) ((Long) s.acc + 1));
    add("acc <= 1 ? null : acc - 1", s -> (Long) s.acc <= 1 ? null : (Object) ((Long) s.acc - 1));
    add("left + right", s -> (Long) s.left + (Long) s.right);
  }

  private static void addJoiners() {
    Map<String, Function<Object, String>> sides =
        Map.of("string(%s)", Catalogue::text, "%s.t", row -> text(field(row, "t")));
    sides.forEach((leftText, left) -> sides.forEach((rightText, right) -> add(
        "(left == null ? '_' : " + leftText.formatted("left") + ") + '&' + (right == null ? '_' : "
            + rightText.formatted("right") + ")",
        s -> (s.left == null ? "_" : left.apply(s.left)) + "&" + (s.right == null ? "_" : right.apply(s.right)))));
    add("key == 'a' ? left : right", s -> "a".equals(s.key) ? s.left : s.right);
  }

  /** The expressions of the cases that were taken from Kafka Streams' own tests. */
  private static void addThoseOfKafkaStreamsTests() {
    add("value % 2 == 0", s -> (Long) s.value % 2 == 0);
    add("value.split('|')[1]", s -> text(s.value).split("\\|", -1)[1]);
    add("value.split(',')[1]", s -> text(s.value).split(",", -1)[1]);
    add("'(' + left + ',' + right + ')'", s -> "(" + text(s.left) + "," + text(s.right) + ")");
    for (String sign : List.of("+", "-")) {
      add("acc + '" + sign + "' + value", s -> text(s.acc) + sign + text(s.value));
      add("left + '" + sign + "' + right", s -> text(s.left) + sign + text(s.right));
      add("left + '" + sign + "' + (right == null ? 'null' : right)", s -> text(s.left) + sign + s.right);
    }
    add("(left == null ? 'null' : left) + '-' + (right == null ? 'null' : right)", s -> s.left + "-" + s.right);
  }

  /** A copy of a row with some fields changed. */
  static Object withFields(Object row, Map<String, Object> changes) {
    Map<Object, Object> changed = new LinkedHashMap<>((Map<?, ?>) row);
    changed.putAll(changes);
    return changed;
  }

  /** Keeps the end of a text, so that chained aggregations show their order without growing for ever. */
  private static String trace(String text) {
    return "cel.bind(s, " + text + ", s.substring(math.greatest(0, size(s) - " + TRACE_LENGTH + ")))";
  }

  private static String tail(String text) {
    return text.substring(Math.max(0, text.length() - TRACE_LENGTH));
  }

  private static String text(Object scalar) {
    return scalar instanceof Long number ? number.toString() : (String) Objects.requireNonNull(scalar);
  }

  private static String textOr(String fallback, Object scalar) {
    return scalar == null ? fallback : text(scalar);
  }

  private static Object field(Object row, String name) {
    return ((Map<?, ?>) row).get(name);
  }

  private static long number(Object row) {
    return (Long) field(row, "n");
  }
}
