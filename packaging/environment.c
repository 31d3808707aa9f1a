// SPDX-License-Identifier: MPL-2.0
// The runtime's GLib and Fontconfig call this in place of getenv. It points them at the runtime's own files, with no
// change to the environment that the process shares with its other libraries and its children.

#define _GNU_SOURCE
#include <dlfcn.h>
#include <limits.h>
#include <stdio.h>
#include <stdlib.h>
#include <string.h>

// Plugins and GIO modules from elsewhere are linked to the system's GLib, and two GLibs cannot share an object.
static struct {
  const char *name, *relative;
  char value[PATH_MAX];
} settings[] = {
    {.name = "GST_PLUGIN_SYSTEM_PATH_1_0", .relative = "plugins"},
    {.name = "GST_PLUGIN_PATH_1_0"},
    {.name = "GST_PLUGIN_SCANNER_1_0", .relative = "bin/gst-plugin-scanner"},
    {.name = "GIO_MODULE_DIR", .relative = "gio-modules"},
    {.name = "GIO_EXTRA_MODULES"},
    {.name = "FONTCONFIG_FILE", .relative = "fonts/fonts.conf"},
};
#define COUNT (sizeof settings / sizeof *settings)

// gstcuda/_runtime.py fills this in before GStreamer starts.
char gstcuda_registry[PATH_MAX];

__attribute__((constructor)) static void locate(void) {
  Dl_info self;
  char root[PATH_MAX];
  if (!dladdr(settings, &self) || !realpath(self.dli_fname, root)) return;
  // From ROOT/lib/FILE to ROOT.
  for (int step = 0; step < 2 && strrchr(root, '/'); step++) *strrchr(root, '/') = 0;
  for (size_t i = 0; i < COUNT; i++)
    if (settings[i].relative && snprintf(settings[i].value, PATH_MAX, "%s/%s", root, settings[i].relative) >= PATH_MAX)
      settings[i].value[0] = 0;
}

char *gstcuda_getenv(const char *name) {
  if (gstcuda_registry[0] && !strcmp(name, "GST_REGISTRY_1_0")) return gstcuda_registry;
  for (size_t i = 0; i < COUNT; i++)
    if (!strcmp(name, settings[i].name)) return settings[i].value;
  return getenv(name);
}
