import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** One entity's history, as a store holds it. Features are in the order of numpy_history.py. */
final class Entity {
  static final int HOUR = 3600, DAY = 24 * HOUR, WEEK = 7 * DAY, MONTH = 30 * DAY, FEATURES = 25;
  private static final int[] WINDOWS = {HOUR, DAY, WEEK, MONTH};
  private static final int[] LABEL_WINDOWS = {DAY, WEEK, DAY, WEEK, MONTH};

  private int first, last, lastFraud, labelled;
  private float previous;
  private final float[] sums = new float[8], labelSums = new float[5];
  /** Time, count, sum and maximum. An old bucket covers up to a sixteenth of its age. */
  private final Rows buckets = new Rows(4);
  /** A day and its count. */
  private final Rows frauds = new Rows(2), firstsLastSeen = new Rows(2);
  /** For the first entity: each other entity that it met, by hash, and when. */
  private final Rows[] met;

  Entity(int others) {
    met = new Rows[others];
    Arrays.setAll(met, i -> new Rows(2));
  }

  void read(byte[] stored) {
    ByteBuffer in = ByteBuffer.wrap(stored == null ? new byte[size()] : stored);
    first = in.order(ByteOrder.LITTLE_ENDIAN).getInt();
    last = in.getInt();
    lastFraud = in.getInt();
    labelled = in.getInt();
    previous = in.getFloat();
    for (int i = 0; i < sums.length; i++) sums[i] = in.getFloat();
    for (int i = 0; i < labelSums.length; i++) labelSums[i] = in.getFloat();
    buckets.read(in);
    frauds.read(in);
    firstsLastSeen.read(in);
    for (Rows rows : met) rows.read(in);
  }

  byte[] write() {
    int cells = buckets.size + frauds.size + firstsLastSeen.size;
    for (Rows rows : met) cells += rows.size;
    ByteBuffer out = ByteBuffer.allocate(size() + 4 * cells).order(ByteOrder.LITTLE_ENDIAN);
    out.putInt(first).putInt(last).putInt(lastFraud).putInt(labelled).putFloat(previous);
    for (float sum : sums) out.putFloat(sum);
    for (float sum : labelSums) out.putFloat(sum);
    buckets.write(out);
    frauds.write(out);
    firstsLastSeen.write(out);
    for (Rows rows : met) rows.write(out);
    return out.array();
  }

  /** The bytes of an entity with no rows. */
  private int size() {
    return 4 * (5 + sums.length + labelSums.length + 3 + met.length);
  }

  void observe(int time, float amount, float[] out, int at) {
    boolean isNew = first == 0;
    float purchases = sums[3];
    time = Math.max(time, last);
    for (int w = 0; w < WINDOWS.length; w++) {
      float kept = kept(time - last, WINDOWS[w]);
      sums[w] = (out[at + w] = sums[w] * kept) + 1;
      sums[4 + w] = (out[at + 4 + w] = sums[4 + w] * kept) + amount;
    }
    float vsUsual = amount * out[at + 3] / out[at + 7];
    out[at + 8] = vsUsual;
    out[at + 9] = (float) Math.log(Math.max((vsUsual + 0.1) / 2, 1)) * purchases / (purchases + 2);
    out[at + 10] = isNew ? Float.NaN : time - last;
    float week = kept(time - labelled, WEEK), month = kept(time - labelled, MONTH);
    out[at + 11] = labelSums[3] * week;
    out[at + 12] = labelSums[4] * month;
    for (int i = 0; i < 2; i++) out[at + 13 + i] = labelSums[2 + i] / (labelSums[i] + 0.25f) * month;
    windows(time, amount, out, at + 15);
    out[at + 21] = isNew ? Float.NaN : previous;
    if (isNew) first = time;
    out[at + 22] = time - first;
    out[at + 23] = frauds.totalSince((time - MONTH) / DAY);
    out[at + 24] = lastFraud == 0 ? Float.NaN : time - lastFraud;
    last = time;
    previous = amount;
  }

  /** One pass drops, merges and adds up the buckets. */
  private void windows(int time, float amount, float[] out, int at) {
    int start = buckets.add(), kept = 0, hour = 0, day = 0, week = 0;
    int[] cells = buckets.cells;
    cells[start] = time;
    cells[start + 1] = 1;
    cells[start + 2] = cells[start + 3] = Float.floatToRawIntBits(amount);
    float spent = 0, most = 0;
    for (int i = 0; i < buckets.size; i += 4) {
      int age = time - cells[i];
      if (age >= WEEK) continue;
      week += cells[i + 1];
      if (age < HOUR) hour += cells[i + 1];
      if (age < DAY) {
        day += cells[i + 1];
        spent += Float.intBitsToFloat(cells[i + 2]);
        most = Math.max(most, Float.intBitsToFloat(cells[i + 3]));
      }
      if (kept > 0 && i < start && cells[i + 4] - cells[kept - 4] <= age / 16) {
        cells[kept - 3] += cells[i + 1];
        float sum = Float.intBitsToFloat(cells[kept - 2]) + Float.intBitsToFloat(cells[i + 2]);
        cells[kept - 2] = Float.floatToRawIntBits(sum);
        cells[kept - 1] = Math.max(cells[kept - 1], cells[i + 3]);
      } else {
        for (int j = 0; j < 4; j++) cells[kept++] = cells[i + j];
      }
    }
    buckets.size = kept;
    out[at] = hour;
    out[at + 1] = day;
    out[at + 2] = week;
    out[at + 3] = spent;
    out[at + 4] = spent / day;
    out[at + 5] = most;
  }

  /** The first entity knows when each pair last met, so the other needs only a count a day. */
  void meet(int place, int hash, Entity other, int time, float[] out, int at) {
    Rows rows = met[place];
    int before = 0, kept = 0;
    for (int i = 0; i < rows.size; i += 2) {
      if (rows.cells[i + 1] <= time - MONTH) continue;
      if (rows.cells[i] == hash) {
        before = rows.cells[i + 1];
      } else {
        rows.cells[kept++] = rows.cells[i];
        rows.cells[kept++] = rows.cells[i + 1];
      }
    }
    rows.size = kept;
    rows.add(hash, time);
    if (before > 0) other.firstsLastSeen.count(before / DAY, -1);
    other.firstsLastSeen.count(time / DAY, 1);
    out[at] = rows.size / 2;
    out[at + 1] = other.firstsLastSeen.totalSince((time - MONTH) / DAY);
    out[at + 2] = before == 0 ? 1 : 0;
  }

  void label(int time, int fraud) {
    for (int i = 0; i < labelSums.length; i++) {
      float kept = kept(Math.abs(time - labelled), LABEL_WINDOWS[i]), added = i < 2 ? 1 : fraud;
      labelSums[i] = time > labelled ? labelSums[i] * kept + added : labelSums[i] + added * kept;
    }
    labelled = Math.max(labelled, time);
    if (fraud == 1) {
      lastFraud = Math.max(lastFraud, time);
      frauds.count(time / DAY, 1);
    }
  }

  private static float kept(int age, int window) {
    return age / 80 > window ? 0 : (float) Math.exp(-(double) age / window);
  }

  /** A growing table of whole numbers, row after row. */
  private static final class Rows {
    private final int width;
    int[] cells = new int[64];
    int size;

    Rows(int width) {
      this.width = width;
    }

    int add() {
      if (size + width > cells.length) cells = Arrays.copyOf(cells, 2 * cells.length);
      return (size += width) - width;
    }

    void add(int key, int value) {
      int at = add();
      cells[at] = key;
      cells[at + 1] = value;
    }

    void count(int day, int change) {
      for (int i = size - 2; i >= 0; i -= 2) {
        if (cells[i] == day) {
          cells[i + 1] += change;
          return;
        }
      }
      add(day, change);
    }

    /** Also drops the days before. */
    int totalSince(int day) {
      int total = 0, kept = 0;
      for (int i = 0; i < size; i += 2) {
        if (cells[i] >= day && cells[i + 1] != 0) {
          cells[kept++] = cells[i];
          total += cells[kept++] = cells[i + 1];
        }
      }
      size = kept;
      return total;
    }

    void read(ByteBuffer in) {
      size = in.getInt();
      if (size > cells.length) cells = new int[2 * size];
      for (int i = 0; i < size; i++) cells[i] = in.getInt();
    }

    void write(ByteBuffer out) {
      out.putInt(size);
      for (int i = 0; i < size; i++) out.putInt(cells[i]);
    }
  }
}
