package seam.npu;

/** A failure in Seam. Its message gives the cause and the remedy. */
public final class SeamException extends RuntimeException {
  private static final long serialVersionUID = 1;

  /** What kind of failure it is. */
  public enum Code {
    /** Any that is not below. */
    FAILED,
    /** The call or the request cannot be served as it stands. */
    ARGUMENT,
    /** The file is missing, cannot be mapped, or changed while in use. */
    FILE,
    /** The bytes are no artifact, a damaged one, or one of a newer format. */
    ARTIFACT,
    /** The engine that was demanded cannot run the model here. */
    ENGINE,
    /** The prompt does not fit the context. */
    TOO_LONG,
    /** Too many answers are waiting. */
    BUSY,
    /** The model or the answer has been closed. */
    CLOSED,
    /** A fault in Seam. */
    INTERNAL
  }

  private final Code code;

  SeamException(Code code, String message) {
    super(message);
    this.code = code;
  }

  static SeamException badArgument(String message) {
    return new SeamException(Code.ARGUMENT, message);
  }

  public Code getCode() {
    return code;
  }
}
