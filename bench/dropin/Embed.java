import ai.onnxruntime.OnnxTensor;
import ai.onnxruntime.OrtEnvironment;
import ai.onnxruntime.OrtException;
import ai.onnxruntime.OrtSession;
import java.util.Arrays;
import java.util.Map;

/** As tests/dropin/embed.c, through ONNX Runtime's Java binding. */
public class Embed {
  public static void main(String[] words) throws OrtException {
    OrtEnvironment environment = OrtEnvironment.getEnvironment();
    OrtSession.SessionOptions options = new OrtSession.SessionOptions();
    options.setIntraOpNumThreads(Integer.parseInt(words[1]));

    long[] tokens = Arrays.stream(words).skip(3).mapToLong(Long::parseLong).toArray();
    long[] mask = new long[tokens.length];
    Arrays.fill(mask, 1);

    Map<String, OnnxTensor> inputs =
        Map.of(
            "input_ids", OnnxTensor.createTensor(environment, new long[][] {tokens}),
            "attention_mask", OnnxTensor.createTensor(environment, new long[][] {mask}),
            "token_type_ids", OnnxTensor.createTensor(environment, new long[1][tokens.length]));

    float[] vector = {};
    try (OrtSession session = environment.createSession(words[0], options)) {
      for (int repeat = Integer.parseInt(words[2]); repeat > 0; --repeat) {
        try (OrtSession.Result result = session.run(inputs)) {
          vector = ((float[][][]) result.get(0).getValue())[0][0];
        }
      }
    }

    for (float number : vector) {
      System.out.println(number);
    }
  }
}
