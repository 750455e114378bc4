import static java.nio.charset.StandardCharsets.UTF_8;

import java.io.IOException;
import java.io.UncheckedIOException;
import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;
import com.fasterxml.jackson.core.JsonParser;
import com.fasterxml.jackson.core.io.JsonStringEncoder;
import com.fasterxml.jackson.core.io.NumberOutput;
import org.apache.kafka.streams.processor.api.Processor;
import org.apache.kafka.streams.processor.api.ProcessorContext;
import org.apache.kafka.streams.processor.api.Record;
import org.apache.kafka.streams.state.KeyValueStore;

/** The two processors. A stored record is the score, time, entities, features and categories. */
abstract class Payments implements Processor<byte[], byte[], byte[], byte[]> {
  final Model model;
  final Transaction event;
  final Entity[] histories;
  ProcessorContext<byte[], byte[]> context;
  KeyValueStore<byte[], byte[]> records, entities;

  Payments(Job job, Model model) {
    this.model = model;
    event = new Transaction(job);
    histories = new Entity[job.entities().size()];
    Arrays.setAll(histories, i -> new Entity(i == 0 ? histories.length - 1 : 0));
  }

  @Override
  public void init(ProcessorContext<byte[], byte[]> context) {
    this.context = context;
    records = context.getStateStore("records");
    entities = context.getStateStore("entities");
  }

  @Override
  public void process(Record<byte[], byte[]> record) {
    try {
      handle(record);
    } catch (IOException error) {
      throw new UncheckedIOException(error);
    }
  }

  abstract void handle(Record<byte[], byte[]> record) throws IOException;

  void loadHistories() {
    for (int i = 0; i < histories.length; i++) histories[i].read(entities.get(key(i)));
  }

  void saveHistories() {
    for (int i = 0; i < histories.length; i++) entities.put(key(i), histories[i].write());
  }

  private byte[] key(int entity) {
    return ByteBuffer.allocate(8).putLong(event.entities[entity]).array();
  }

  static ByteBuffer wrap(byte[] bytes) {
    return ByteBuffer.wrap(bytes).order(ByteOrder.LITTLE_ENDIAN);
  }

  static final class Score extends Payments {
    private final int amountAt, historyAt;

    Score(Job job, Model model) {
      super(job, model);
      amountAt = job.numbers().indexOf(job.amount());
      historyAt = job.numbers().size() + job.categories().size();
    }

    /** A repeated id gets the score that it got before. */
    @Override
    void handle(Record<byte[], byte[]> record) throws IOException {
      event.read(record.value());
      byte[] id = event.id.getBytes(UTF_8), stored = records.get(id);
      if (stored == null) records.put(id, stored = score());
      float score = wrap(stored).getFloat();
      StringBuilder answer = new StringBuilder(96).append("{\"id\":\"");
      JsonStringEncoder.getInstance().quoteAsString(event.id, answer);
      answer.append("\",\"score\":").append(NumberOutput.toString(score, true));
      answer.append(",\"decision\":\"");
      answer.append(score > 0.8 ? "decline" : score > 0.2 ? "review" : "approve").append("\"}");
      context.forward(record.withValue(answer.toString().getBytes(UTF_8)));
    }

    private byte[] score() {
      float[] features = event.features;
      int at = historyAt, time = event.time;
      loadHistories();
      for (Entity history : histories) {
        history.observe(time, features[amountAt], features, at);
        at += Entity.FEATURES;
      }
      for (int i = 1; i < histories.length; i++, at += 3) {
        histories[0].meet(i - 1, Long.hashCode(event.entities[i]), histories[i], time, features, at);
      }
      saveHistories();
      features[at] = time / Entity.HOUR % 24;
      features[at + 1] = (time / Entity.DAY + 3) % 7;
      int size = 8 + 8 * histories.length + 4 * features.length + 2 * event.buckets.length;
      ByteBuffer out = wrap(new byte[size]);
      out.putFloat(model.score(features, event.buckets)).putInt(time);
      for (long entity : event.entities) out.putLong(entity);
      for (float feature : features) out.putFloat(feature);
      for (char bucket : event.buckets) out.putChar(bucket);
      return out.array();
    }
  }

  static final class Learn extends Payments {
    Learn(Job job, Model model) {
      super(job, model);
    }

    @Override
    void handle(Record<byte[], byte[]> record) throws IOException {
      byte[] stored = null;
      int fraud = 0;
      try (JsonParser parser = Transaction.JSON.createParser(record.value())) {
        parser.nextToken();
        for (String name; (name = parser.nextFieldName()) != null; ) {
          parser.nextToken();
          switch (name) {
            case "id" -> stored = records.get(parser.getText().getBytes(UTF_8));
            case "label" -> fraud = parser.getBooleanValue() ? 1 : 0;
            default -> parser.skipChildren();
          }
        }
      }
      if (stored == null) return;
      ByteBuffer in = wrap(stored).position(4);
      int time = in.getInt();
      for (int i = 0; i < histories.length; i++) event.entities[i] = in.getLong();
      for (int i = 0; i < event.features.length; i++) event.features[i] = in.getFloat();
      for (int i = 0; i < event.buckets.length; i++) event.buckets[i] = in.getChar();
      model.learn(event.features, event.buckets, fraud);
      loadHistories();
      for (Entity history : histories) history.label(time, fraud);
      saveHistories();
    }
  }
}
