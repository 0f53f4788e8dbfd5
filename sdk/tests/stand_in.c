/* Stands for ONNX Runtime on arm64. It gives as its version what it finds in the environment. */
#include <stdio.h>
#include <stdlib.h>

static const char *version(void) {
  static char text[8192];
  const char *telemetry = getenv("ORT_DISABLE_TELEMETRY");
  const char *dsp = getenv("ADSP_LIBRARY_PATH");
  snprintf(text, sizeof text, "[%s] [%s]", telemetry ? telemetry : "", dsp ? dsp : "");
  return text;
}

const void *OrtGetApiBase(void) {
  static const struct {
    const void *api;
    const char *(*version)(void);
  } base = {NULL, version};
  return &base;
}
