package seam.npu;

import java.io.File;
import java.io.IOException;
import java.io.InputStream;
import java.net.URISyntaxException;
import java.nio.file.Files;
import java.nio.file.Path;
import java.security.CodeSource;
import java.util.Locale;

/** Loads the native library: from the desktop jar, or else from where the system keeps an app's. */
final class Loader {
  private Loader() {}

  /** Returns the folder that stands for the library's own, if that is only a temporary one. */
  static String load() {
    String name = System.mapLibraryName("seam");
    try (InputStream packed = Loader.class.getResourceAsStream(platform() + "/" + name)) {
      if (packed == null) {
        System.loadLibrary("seam");
        return null;
      }
      Path folder = Files.createTempDirectory("seam-");
      Path library = folder.resolve(name);
      folder.toFile().deleteOnExit();
      library.toFile().deleteOnExit();
      Files.copy(packed, library);
      System.load(library.toAbsolutePath().toString());
      return jarFolder();
    } catch (IOException e) {
      throw new UnsatisfiedLinkError(
          "cannot unpack " + name + " (" + e + "); set java.io.tmpdir to a folder for it");
    }
  }

  private static String platform() {
    String os = System.getProperty("os.name").toLowerCase(Locale.ROOT);
    String arch = System.getProperty("os.arch");
    return (os.startsWith("windows") ? "windows" : os.startsWith("mac") ? "darwin" : os)
        + "-"
        + arch.replace("aarch64", "arm64").replace("x86_64", "amd64");
  }

  private static String jarFolder() {
    CodeSource source = Loader.class.getProtectionDomain().getCodeSource();
    try {
      return source == null ? null : new File(source.getLocation().toURI()).getParent();
    } catch (URISyntaxException | IllegalArgumentException notInAFolder) {
      return null;
    }
  }
}
