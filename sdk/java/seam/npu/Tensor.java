package seam.npu;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;
import java.util.Arrays;

/** A row-major tensor in a direct buffer, which a run reads or fills in place. */
public final class Tensor {
  final ByteBuffer room;
  private DataType type;
  private long[] shape;

  private Tensor(ByteBuffer room, DataType type, long[] shape) {
    this.room = room;
    this.type = type;
    this.shape = shape.clone();
  }

  /** Returns a tensor of zeros. */
  public static Tensor allocate(DataType type, long... shape) {
    return new Tensor(ByteBuffer.allocateDirect(bytes(type, shape)), type, shape);
  }

  /** Returns a tensor over what remains of a direct buffer, in the machine's byte order. */
  public static Tensor wrap(ByteBuffer buffer, DataType type, long... shape) {
    if (!buffer.isDirect() || buffer.remaining() < bytes(type, shape)) {
      throw SeamException.badArgument(
          type + Arrays.toString(shape) + " needs a direct buffer of " + bytes(type, shape) + " bytes");
    }
    return new Tensor(buffer.slice(), type, shape);
  }

  /** Returns an F32 tensor with a copy of the values. */
  public static Tensor of(float[] values, long... shape) {
    Tensor tensor = holding(values.length, DataType.F32, shape);
    tensor.getData().asFloatBuffer().put(values);
    return tensor;
  }

  /** Returns an I32 tensor with a copy of the values. */
  public static Tensor of(int[] values, long... shape) {
    Tensor tensor = holding(values.length, DataType.I32, shape);
    tensor.getData().asIntBuffer().put(values);
    return tensor;
  }

  /** Returns an I64 tensor with a copy of the values. */
  public static Tensor of(long[] values, long... shape) {
    Tensor tensor = holding(values.length, DataType.I64, shape);
    tensor.getData().asLongBuffer().put(values);
    return tensor;
  }

  private static Tensor holding(int count, DataType type, long[] shape) {
    if (bytes(type, shape) / type.getBytes() != count) {
      throw SeamException.badArgument(count + " values are not of shape " + Arrays.toString(shape));
    }
    return allocate(type, shape);
  }

  private static int bytes(DataType type, long[] shape) {
    double bytes = type.getBytes();
    for (long length : shape) {
      bytes = length < 0 ? Double.NaN : bytes * length;
    }
    if (shape.length > Native.MAX_RANK || Double.isNaN(bytes) || bytes > Integer.MAX_VALUE) {
      throw SeamException.badArgument(
          Arrays.toString(shape) + " has a negative length, over 8 axes, or over 2 GB");
    }
    return (int) bytes;
  }

  public DataType getType() {
    return type;
  }

  public long[] getShape() {
    return shape.clone();
  }

  /** Returns a view of the elements, in the machine's byte order. Writing it changes the tensor. */
  public ByteBuffer getData() {
    ByteBuffer view = room.duplicate();
    view.limit(bytes(type, shape));
    return view.order(ByteOrder.nativeOrder());
  }

  /** Returns a copy of an F32 tensor's elements. */
  public float[] toFloatArray() {
    float[] values = new float[count(DataType.F32)];
    getData().asFloatBuffer().get(values);
    return values;
  }

  /** Returns a copy of an I32 tensor's elements. */
  public int[] toIntArray() {
    int[] values = new int[count(DataType.I32)];
    getData().asIntBuffer().get(values);
    return values;
  }

  /** Returns a copy of an I64 tensor's elements. */
  public long[] toLongArray() {
    long[] values = new long[count(DataType.I64)];
    getData().asLongBuffer().get(values);
    return values;
  }

  private int count(DataType wanted) {
    if (type != wanted) {
      throw SeamException.badArgument("the tensor is " + this + ", not " + wanted);
    }
    return bytes(type, shape) / type.getBytes();
  }

  void writeType(long[] numbers, int at) {
    numbers[at] = type.code;
    numbers[at + 1] = shape.length;
    System.arraycopy(shape, 0, numbers, at + 2, shape.length);
  }

  void setType(Port result) {
    type = result.getType();
    shape = result.getShape();
  }

  @Override
  public String toString() {
    return type + Arrays.toString(shape);
  }
}
