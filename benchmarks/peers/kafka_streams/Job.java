import java.util.List;

/** The fields of the job, and the model, as train.py writes them. */
public record Job(
    List<String> entities,
    List<String> numbers,
    List<String> categories,
    String amount,
    double rate,
    float[] mean,
    float[] scale,
    int[] splits,
    float[] thresholds,
    float[] leaves) {}
