package seam.npu;

import java.nio.ByteBuffer;
import java.util.ArrayList;
import java.util.Collections;
import java.util.LinkedHashMap;
import java.util.List;
import java.util.Map;

/** One of a model's functions, on one stream of its state. It lasts as long as its model. */
public final class Session {
  private final Model model;
  private final byte[] function;
  private final int sequence;
  private final List<Port> inputs;
  private final List<Port> outputs;

  Session(Model model, String function, int sequence) {
    this.model = model;
    this.function = Native.encode(function);
    this.sequence = sequence;
    inputs = describe(false);
    outputs = describe(true);
  }

  private List<Port> describe(boolean output) {
    List<Port> ports = new ArrayList<>();
    long[] type = new long[Native.TYPE_NUMBERS];
    synchronized (model.borrowing) {
      while (true) {
        byte[] name = Native.describe(model.handle, function, output, ports.size(), type);
        if (name == null) {
          return Collections.unmodifiableList(ports);
        }
        ports.add(new Port(Native.decode(name), type, 0));
      }
    }
  }

  /** Describes the inputs, apart from the state. */
  public List<Port> getInputs() {
    return inputs;
  }

  /** Describes the outputs, apart from the state. */
  public List<Port> getOutputs() {
    return outputs;
  }

  /** Runs the function, and returns its outputs by name, in the model's order. */
  public Map<String, Tensor> run(Map<String, Tensor> given) {
    return run(given, Collections.emptyMap());
  }

  /**
   * Runs the function, and computes the outputs that into names in its tensors. Those take the
   * results' shapes, and must have room for them. Reusing them saves allocating on each run.
   */
  public Map<String, Tensor> run(Map<String, Tensor> given, Map<String, Tensor> into) {
    Tensor[] tensors = arrange(given, into);
    ByteBuffer[] buffers = new ByteBuffer[tensors.length];
    long[] types = new long[tensors.length * Native.TYPE_NUMBERS];
    ByteBuffer[] lent = null;
    for (int i = 0; i < tensors.length; i++) {
      if (tensors[i] == null) {
        lent = new ByteBuffer[outputs.size()];
      } else {
        buffers[i] = tensors[i].room;
        tensors[i].writeType(types, i * Native.TYPE_NUMBERS);
      }
    }
    Map<String, Tensor> results = new LinkedHashMap<>();
    synchronized (model.borrowing) {
      Native.run(model.handle, function, sequence, inputs.size(), buffers, types, lent);
      for (int i = 0; i < outputs.size(); i++) {
        int at = inputs.size() + i;
        Port result = new Port(outputs.get(i).getName(), types, at * Native.TYPE_NUMBERS);
        if (tensors[at] == null) {
          tensors[at] = copy(result, lent[i]);
        }
        tensors[at].setType(result);
        results.put(result.getName(), tensors[at]);
      }
    }
    return results;
  }

  private static Tensor copy(Port result, ByteBuffer lent) {
    Tensor tensor = Tensor.allocate(result.getType(), result.getShape());
    if (lent != null) {
      tensor.getData().put(lent);
    }
    return tensor;
  }

  /** Returns the inputs and then the outputs, with null for an output whose size is yet unknown. */
  private Tensor[] arrange(Map<String, Tensor> given, Map<String, Tensor> into) {
    checkNames(given, inputs, "input");
    checkNames(into, outputs, "output");
    List<Tensor> tensors = new ArrayList<>();
    for (Port input : inputs) {
      if (given.get(input.getName()) == null) {
        throw SeamException.badArgument("the input " + input + " is missing");
      }
      tensors.add(given.get(input.getName()));
    }
    for (Port output : outputs) {
      Tensor tensor = into.get(output.getName());
      if (tensor != null && tensor.room.isReadOnly()) {
        throw SeamException.badArgument("the buffer for the output " + output + " is read-only");
      }
      boolean allocate = tensor == null && output.isFixed();
      tensors.add(allocate ? Tensor.allocate(output.getType(), output.getShape()) : tensor);
    }
    return tensors.toArray(new Tensor[0]);
  }

  private static void checkNames(Map<String, Tensor> tensors, List<Port> ports, String side) {
    for (String name : tensors.keySet()) {
      if (ports.stream().noneMatch(port -> port.getName().equals(name))) {
        throw SeamException.badArgument("the model has no " + side + " " + name + "; it has " + ports);
      }
    }
  }

  /** Returns this stream's state to zeros. */
  public void reset() {
    Native.reset(model.handle, sequence);
  }
}
