//go:build sdk

/* What only C can learn of the process that has loaded the library. */
#define _GNU_SOURCE /* NOLINT: for dladdr */
#include "exports.h"

char *version_text;

#ifdef _WIN32
#include <windows.h>

void host_library_path(char *path) {
  const DWORD by_address =
      GET_MODULE_HANDLE_EX_FLAG_FROM_ADDRESS | GET_MODULE_HANDLE_EX_FLAG_UNCHANGED_REFCOUNT;
  HMODULE module;
  WCHAR wide[HOST_STRING_BYTES / 3];
  if (GetModuleHandleExW(by_address, (LPCWSTR)(void *)host_library_path, &module) &&
      GetModuleFileNameW(module, wide, ARRAYSIZE(wide))) {
    WideCharToMultiByte(CP_UTF8, 0, wide, -1, path, HOST_STRING_BYTES - 1, NULL, NULL);
  }
}
#else
#include <dlfcn.h>
#include <string.h>

void host_library_path(char *path) {
  Dl_info info;
  if (dladdr((void *)host_library_path, &info) && strlen(info.dli_fname) < HOST_STRING_BYTES) {
    memcpy(path, info.dli_fname, strlen(info.dli_fname) + 1);
  }
}
#endif

#ifdef __ANDROID__
#include <sys/system_properties.h>

void host_soc(char *name) { __system_property_get("ro.soc.model", name); }
#else
void host_soc(char *name) { (void)name; }
#endif
