package seam.npu;

import java.nio.ByteBuffer;
import java.nio.ByteOrder;

/** One finding of a classifier, or a reranker's score. */
public final class Label {
  private final String name;
  private final String text;
  private final double score;

  Label(byte[] name, byte[] text, byte[] score) {
    this.name = Native.decode(name);
    this.text = Native.decode(text);
    this.score = ByteBuffer.wrap(score).order(ByteOrder.nativeOrder()).getDouble();
  }

  public String getName() {
    return name;
  }

  /** Returns what the label applies to, which is empty for the whole input. */
  public String getText() {
    return text;
  }

  public double getScore() {
    return score;
  }
}
