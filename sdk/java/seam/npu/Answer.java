package seam.npu;

import java.util.ArrayList;
import java.util.Iterator;
import java.util.List;
import java.util.NoSuchElementException;

/**
 * An answer under way. Iterate over it for the pieces of its text as they come, or call await.
 *
 * <p>One thread reads an answer. Any may cancel or close it, and interrupting the reader cancels it
 * too. An answer that is not read to its end must be closed.
 */
public final class Answer implements Iterable<String>, AutoCloseable {
  /** Why an answer ended. */
  public enum Stop {
    NOT_YET,
    /** The model ended its turn. */
    END,
    /** A stop string came. */
    STRING,
    /** The limit on tokens was reached. */
    LENGTH,
    /** The context is full. */
    CONTEXT,
    CANCELLED
  }

  /** How long the reader waits before it looks whether it has been interrupted. */
  private static final int PATIENCE_MS = 50;

  private final long handle;
  private final Object borrowing = new Object();
  private final long[] numbers = new long[4];
  private final StringBuilder text = new StringBuilder();
  private final StringBuilder reasoning = new StringBuilder();
  private final List<ToolCall> calls = new ArrayList<>();
  private volatile Stop stop = Stop.NOT_YET;
  private int delivered; // of the text's characters

  Answer(long handle) {
    this.handle = handle;
  }

  private void read() {
    if (Thread.currentThread().isInterrupted()) {
      cancel();
    }
    synchronized (borrowing) {
      if (stop != Stop.NOT_YET) {
        return;
      }
      try {
        take(Native.next(handle, PATIENCE_MS, numbers));
      } catch (SeamException e) {
        close();
        throw e;
      }
    }
    if (stop != Stop.NOT_YET) {
      close();
    }
  }

  private void take(byte[][] texts) {
    text.append(Native.decode(texts[0]));
    reasoning.append(Native.decode(texts[1]));
    for (int i = 2; i < texts.length; i += 3) {
      calls.add(
          new ToolCall(
              Native.decode(texts[i]), Native.decode(texts[i + 1]), Native.decode(texts[i + 2])));
    }
    stop = Stop.values()[(int) numbers[0]];
  }

  /** Yields the pieces that have not been yielded before. */
  @Override
  public Iterator<String> iterator() {
    return new Iterator<String>() {
      @Override
      public boolean hasNext() {
        while (delivered == text.length() && stop == Stop.NOT_YET) {
          read();
        }
        return delivered < text.length();
      }

      @Override
      public String next() {
        if (!hasNext()) {
          throw new NoSuchElementException();
        }
        String piece = text.substring(delivered);
        delivered = text.length();
        return piece;
      }
    };
  }

  /** Reads to the end, and returns this answer. */
  public Answer await() {
    while (stop == Stop.NOT_YET) {
      read();
    }
    return this;
  }

  /** Returns the text that has been read so far. */
  public String getText() {
    return text.toString();
  }

  /** Returns what the model has thought so far, if the request splits that from the text. */
  public String getReasoning() {
    return reasoning.toString();
  }

  /** Returns the tools that the model calls. They come at the end. */
  public List<ToolCall> getToolCalls() {
    return new ArrayList<>(calls);
  }

  /** Returns the answer so far as a turn to add to the conversation. */
  public Message getMessage() {
    return Message.assistant(getText(), calls);
  }

  public Stop getStop() {
    return stop;
  }

  public int getPromptTokens() {
    return (int) numbers[1];
  }

  /** Counts the prompt's tokens that the model had seen before. */
  public int getCachedTokens() {
    return (int) numbers[2];
  }

  public int getGeneratedTokens() {
    return (int) numbers[3];
  }

  /** Stops the answer. Its reader then comes to the end, with the stop CANCELLED. */
  public void cancel() {
    Native.cancel(handle);
  }

  /** Stops the answer if it is not over, and frees it. What has been read can still be had. */
  @Override
  public void close() {
    cancel();
    synchronized (borrowing) {
      Native.closeAnswer(handle);
      if (stop == Stop.NOT_YET) {
        stop = Stop.CANCELLED;
      }
    }
  }
}
