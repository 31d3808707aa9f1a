// SPDX-License-Identifier: MPL-2.0
// Graphics interop, as on a machine whose GL context is on no CUDA device.
#include "driver.h"

namespace cusim {

API Result cuGLGetDevices(u32 *count, int *, u32, u32) {
  return call(__func__, PLAIN, [&] {
    deref(count) = 0;
    throw NO_DEVICE;
  });
}
ALSO_V2(cuGLGetDevices);

// They read none of their arguments, so they need not declare them.
#define ALWAYS_FAILS(name, error) \
  API Result name() { return call(__func__, IN_CONTEXT, [] { throw error; }); }

ALWAYS_FAILS(cuGraphicsGLRegisterBuffer, INVALID_GRAPHICS_CONTEXT)
ALWAYS_FAILS(cuGraphicsGLRegisterImage, INVALID_GRAPHICS_CONTEXT)
ALWAYS_FAILS(cuGraphicsEGLRegisterImage, INVALID_GRAPHICS_CONTEXT)
ALWAYS_FAILS(cuGraphicsUnregisterResource, INVALID_HANDLE)
ALWAYS_FAILS(cuGraphicsMapResources, INVALID_HANDLE)
ALWAYS_FAILS(cuGraphicsUnmapResources, INVALID_HANDLE)
ALWAYS_FAILS(cuGraphicsResourceSetMapFlags, INVALID_HANDLE)
ALWAYS_FAILS(cuGraphicsResourceGetMappedPointer, INVALID_HANDLE)
ALWAYS_FAILS(cuGraphicsResourceGetMappedEglFrame, INVALID_HANDLE)
ALWAYS_FAILS(cuGraphicsSubResourceGetMappedArray, INVALID_HANDLE)
ALSO_V2(cuGraphicsResourceSetMapFlags);
ALSO_V2(cuGraphicsResourceGetMappedPointer);

} // namespace cusim
