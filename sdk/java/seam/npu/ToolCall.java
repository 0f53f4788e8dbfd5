package seam.npu;

/** A model's request to run a tool. */
public final class ToolCall {
  private final String id;
  private final String name;
  private final String arguments;

  /** Makes a call again, for a conversation that was saved. */
  public ToolCall(String id, String name, String arguments) {
    this.id = id;
    this.name = name;
    this.arguments = arguments;
  }

  public String getId() {
    return id;
  }

  public String getName() {
    return name;
  }

  /** Returns a JSON object. */
  public String getArguments() {
    return arguments;
  }

  String toJson() {
    return String.format(
        "{\"id\":%s,\"function\":{\"name\":%s,\"arguments\":%s}}",
        Json.quote(id), Json.quote(name), Json.quote(arguments));
  }

  @Override
  public String toString() {
    return name + arguments;
  }
}
