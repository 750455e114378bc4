/** The trees, and a linear model that learns. As in numpy_model.py. */
final class Model {
  private static final int DEPTH = 6, LEAVES = 1 << DEPTH, BUCKETS = 65_536, PRIOR_LABELS = 20;
  private static final float STEP = 0.001f, CLIP = 4;

  private final Job job;
  private final float[] weights, bucketWeights = new float[BUCKETS];
  private final int[] labels = new int[BUCKETS], frauds = new int[BUCKETS];
  private float bias;

  Model(Job job) {
    this.job = job;
    weights = new float[job.mean().length];
    bias = (float) Math.log(job.rate() / (1 - job.rate()));
  }

  /** Completes and scales the features, in place. */
  float score(float[] features, char[] buckets) {
    int at = job.numbers().size();
    for (char bucket : buckets) {
      double expected = frauds[bucket] + PRIOR_LABELS * job.rate();
      features[at++] = (float) (expected / (labels[bucket] + PRIOR_LABELS));
    }
    for (; at < features.length; at++) {
      if (features[at] > 0) features[at] = (float) Math.log(1.0 + features[at]);
    }
    float[] mean = job.mean(), scale = job.scale();
    for (int i = 0; i < features.length; i++) {
      features[i] = Float.isNaN(features[i]) ? 0 : (features[i] - mean[i]) / scale[i];
    }
    return chance((trees(features) + linear(features, buckets)) / 2);
  }

  private float trees(float[] features) {
    int[] splits = job.splits();
    float[] thresholds = job.thresholds(), leaves = job.leaves();
    float total = 0;
    for (int tree = 0; tree < leaves.length / LEAVES; tree++) {
      int node = 1, root = tree * (LEAVES - 1) - 1;
      for (int level = 0; level < DEPTH; level++) {
        float margin = thresholds[root + node] - features[splits[root + node]];
        node = 2 * node + (Float.floatToRawIntBits(margin) >>> 31);
      }
      total += leaves[(tree - 1) * LEAVES + node];
    }
    return total;
  }

  private float linear(float[] features, char[] buckets) {
    float total = bias;
    for (int i = 0; i < weights.length; i++) total += weights[i] * clipped(features[i]);
    for (char bucket : buckets) total += bucketWeights[bucket];
    return total;
  }

  void learn(float[] features, char[] buckets, int fraud) {
    float step = STEP * (fraud - chance(linear(features, buckets)));
    for (int i = 0; i < weights.length; i++) weights[i] += step * clipped(features[i]);
    bias += step;
    for (char bucket : buckets) {
      bucketWeights[bucket] += step;
      labels[bucket]++;
      frauds[bucket] += fraud;
    }
  }

  private static float clipped(float value) {
    return value > CLIP ? CLIP : value < -CLIP ? -CLIP : value;
  }

  private static float chance(float logOdds) {
    return (float) (1 / (1 + Math.exp(-logOdds)));
  }
}
