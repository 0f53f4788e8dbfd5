/**
 * Seam's runtime for Android and the JVM. Start at {@link seam.npu.Model}.
 *
 * <p>Nothing here imports a class of Android's, so one jar's code serves a phone and a desktop.
 */
package seam.npu;
