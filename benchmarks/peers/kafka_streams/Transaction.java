import java.io.IOException;
import java.time.LocalDate;
import java.util.Arrays;
import java.util.HashMap;
import java.util.List;
import java.util.Map;
import com.fasterxml.jackson.core.JsonFactory;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.JsonToken;
import com.fasterxml.jackson.core.StreamReadFeature;

/** One event's values. It is filled again for each, by Jackson's streaming parser. */
final class Transaction {
  static final JsonFactory JSON =
      JsonFactory.builder().enable(StreamReadFeature.USE_FAST_DOUBLE_PARSER).build();

  private enum Kind { OBJECT, ID, TIME, NUMBER, CATEGORY, ENTITY }

  private record Field(Kind kind, int place, Map<String, Field> members) {}

  private final Map<String, Field> root = new HashMap<>();
  private final int numberCount;
  String id;
  int time;
  final long[] entities;
  final float[] features;
  final char[] buckets;

  Transaction(Job job) {
    numberCount = job.numbers().size();
    entities = new long[job.entities().size()];
    features = new float[job.mean().length];
    buckets = new char[job.categories().size()];
    expect(List.of("id"), Kind.ID);
    expect(List.of("time"), Kind.TIME);
    expect(job.numbers(), Kind.NUMBER);
    expect(job.categories(), Kind.CATEGORY);
    expect(job.entities(), Kind.ENTITY);
  }

  private void expect(List<String> paths, Kind kind) {
    for (int place = 0; place < paths.size(); place++) {
      Map<String, Field> members = root;
      String[] names = paths.get(place).split("\\.");
      for (int i = 0; i < names.length - 1; i++) {
        members.putIfAbsent(names[i].intern(), new Field(Kind.OBJECT, 0, new HashMap<>()));
        members = members.get(names[i]).members();
      }
      // Jackson interns names too, so a look-up compares only references.
      members.put(names[names.length - 1].intern(), new Field(kind, place, null));
    }
  }

  void read(byte[] body) throws IOException {
    Arrays.fill(features, 0, numberCount, Float.NaN);
    Arrays.fill(buckets, (char) 0);
    try (JsonParser parser = JSON.createParser(body)) {
      parser.nextToken();
      readObject(parser, root);
    }
  }

  private void readObject(JsonParser parser, Map<String, Field> members) throws IOException {
    for (String name; (name = parser.nextFieldName()) != null; ) {
      Field field = members.get(name);
      JsonToken token = parser.nextToken();
      if (field == null || token == JsonToken.VALUE_NULL) {
        parser.skipChildren();
        continue;
      }
      switch (field.kind()) {
        case OBJECT -> readObject(parser, field.members());
        case ID -> id = parser.getText();
        case TIME -> time = token.isNumeric() ? parser.getIntValue() : seconds(parser.getText());
        case NUMBER -> features[field.place()] =
            token.isNumeric() ? parser.getFloatValue() : token == JsonToken.VALUE_TRUE ? 1 : 0;
        case CATEGORY -> buckets[field.place()] = (char) (hash(parser, field) >>> 24);
        case ENTITY -> entities[field.place()] = hash(parser, field);
      }
    }
  }

  /** FNV-1a, straight from the parser's buffer. */
  private static long hash(JsonParser parser, Field field) throws IOException {
    char[] text = parser.getTextCharacters();
    long hash = 0x9E3779B97F4A7C15L * (field.place() + 1);
    for (int i = parser.getTextOffset(), end = i + parser.getTextLength(); i < end; i++) {
      hash = (hash ^ text[i]) * 0x100000001B3L;
    }
    return hash * 0x9E3779B97F4A7C15L;
  }

  /** Only the form 2026-03-01T12:00:00Z, since Instant.parse is slow. */
  private static int seconds(String time) {
    long day = LocalDate.of(part(time, 0, 4), part(time, 5, 7), part(time, 8, 10)).toEpochDay();
    return (int) day * 86_400 + part(time, 11, 13) * 3600 + part(time, 14, 16) * 60
        + part(time, 17, 19);
  }

  private static int part(String text, int start, int end) {
    return Integer.parseInt(text, start, end, 10);
  }
}
