package seam.npu;

/**
 * What runs the regions that the compiler placed on the NPU. The others always run on the CPU.
 *
 * <p>NPU and EMULATOR fail rather than fall back. They compile a region that was not prepared for
 * the SoC, inside the app, where Qualcomm's compiler may abort. AUTO never does.
 */
public enum Engine {
  /** The NPU on a Snapdragon where the prepared model loads, and else the CPU. */
  AUTO,
  /** The command's native engine. */
  CPU,
  /** The command's qnn engine on a Snapdragon. */
  NPU,
  /** The command's qnn engine on x86: slow, and for checking results. */
  EMULATOR
}
