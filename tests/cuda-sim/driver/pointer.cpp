// SPDX-License-Identifier: MPL-2.0
// Questions about an address. Asking about an unknown one is no violation: it is how a program
// tells pageable memory from the rest.
#include "memory.h"

namespace cusim {

template <class T> static void put(void *out, T value) { deref(static_cast<T *>(out)) = value; }

// Unknown memory has 0 for most things.
static void read_attribute(void *out, u32 attribute, Address address) {
  const Allocation *a = allocation_at(address);
  switch (attribute) {
  case 1: return put<Handle>(out, a ? a->context : 0);
  case 2: return put<u32>(out, !a ? 0 : a->on_host() ? u32(HOST) : u32(DEVICE));
  case 3: return put<Address>(out, a ? address : 0);                 // device pointer
  case 4: return put<Address>(out, a && a->on_host() ? address : 0); // host pointer
  case 6: case 8: return put<u32>(out, 0);                           // synchronous, managed
  case 7: return put<u64>(out, a ? a->id : 0);
  case 9: return put<int>(out, a ? a->device : -2);
  case 10: return put<u32>(out, a && a->origin == Origin::Device); // legacy IPC can export it
  case 11: return put<Address>(out, a ? a->base : 0);
  case 12: return put<u64>(out, a ? a->size : 0);
  case 13: return put<u32>(out, a != nullptr); // mapped
  case 17: return put<Handle>(out, a && a->origin == Origin::Pool ? a->owner->handle : 0);
  default: refuse(NOT_SUPPORTED, "pointer attribute %u is not simulated", attribute);
  }
}

API Result cuPointerGetAttribute(void *out, u32 attribute, Address address) {
  return call(__func__, PLAIN, [&] {
    if (!allocation_at(address)) throw INVALID_VALUE;
    read_attribute(out, attribute, address);
  });
}

API Result cuPointerGetAttributes(u32 count, const u32 *attributes, void **out, Address address) {
  return call(__func__, PLAIN, [&] {
    require(attributes && out, "null pointer argument");
    for (u32 i = 0; i < count; i++) read_attribute(out[i], attributes[i], address);
  });
}

API Result cuMemGetAddressRange(Address *base, u64 *size, Address address) {
  return call(__func__, IN_CONTEXT, [&] {
    const Allocation *allocation = allocation_at(address);
    if (!allocation) throw NOT_FOUND;
    if (base) *base = allocation->base;
    if (size) *size = allocation->size;
  });
}
ALSO_V2(cuMemGetAddressRange);

API Result cuMemHostGetDevicePointer(Address *out, Address host, u32) {
  return call(__func__, IN_CONTEXT, [&] {
    if (is_device_address(host) || !allocation_at(host)) throw INVALID_VALUE;
    deref(out) = host;
  });
}
ALSO_V2(cuMemHostGetDevicePointer);

} // namespace cusim
