package seam.npu;

import java.util.Arrays;

/** One of a model's inputs or outputs. */
public final class Port {
  private final String name;
  private final DataType type;
  private final long[] shape;

  Port(String name, long[] numbers, int at) {
    this.name = name;
    type = DataType.of(numbers[at]);
    int rank = (int) numbers[at + 1];
    shape = rank < 0 ? null : Arrays.copyOfRange(numbers, at + 2, at + 2 + rank);
  }

  public String getName() {
    return name;
  }

  public DataType getType() {
    return type;
  }

  /** Returns the lengths, with -1 for one that varies, or null if the rank varies too. */
  public long[] getShape() {
    return shape == null ? null : shape.clone();
  }

  boolean isFixed() {
    return shape != null && Arrays.stream(shape).allMatch(length -> length >= 0);
  }

  @Override
  public String toString() {
    return name + ": " + type + Arrays.toString(shape);
  }
}
