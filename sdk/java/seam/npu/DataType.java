package seam.npu;

/** The type of a tensor's elements. */
public enum DataType {
  F32(1, 4),
  U8(2, 1),
  I8(3, 1),
  U16(4, 2),
  I16(5, 2),
  I32(6, 4),
  I64(7, 8),
  BOOL(9, 1),
  F16(10, 2),
  F64(11, 8),
  U32(12, 4),
  U64(13, 8),
  BF16(16, 2);

  final int code;
  private final int bytes;

  DataType(int code, int bytes) {
    this.code = code;
    this.bytes = bytes;
  }

  static DataType of(long code) {
    for (DataType type : values()) {
      if (type.code == code) {
        return type;
      }
    }
    throw new SeamException(SeamException.Code.INTERNAL, "there is no data type " + code);
  }

  /** Returns the size of one element. */
  public int getBytes() {
    return bytes;
  }
}
